#include "proxy/commands/events.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum omq_err omq_draft_read(struct omq_draft *draft, const struct omq_cli_args *args,
                            struct omq_diag *diag) {
    const char *type = omq_cli_value(args, "content-type"), *pair;
    if (omq_cli_operand(args, 2) && omq_cli_flag(args, "file"))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "give a MESSAGE or --file, not both");
    for (size_t i = 0; (pair = omq_cli_value_at(args, "property", i)); i++) {
        const char *equals = strchr(pair, '=');
        if (!equals || strlen(pair) > UINT16_MAX)
            return OMQ_FAIL(diag, OMQ_ERR_USAGE, "",
                            "--property takes NAME=VALUE, of at most 65535 bytes");
        omq_property_put(&draft->properties, OMQ_BYTES(pair, (size_t)(equals - pair)),
                         omq_bytes_of(equals + 1));
    }
    draft->message.topic = omq_bytes_of(omq_cli_operand(args, 1));
    draft->message.user_properties = omq_buf_view(&draft->properties);
    if (type)
        draft->message.content_type = omq_bytes_of(type);
    return omq_message_check(&draft->message, diag) ? OMQ_ERR_USAGE : OMQ_OK;
}

enum omq_err omq_draft_read_payload(struct omq_draft *draft, const struct omq_cli_args *args,
                                    size_t limit, struct omq_diag *diag) {
    const char *text = omq_cli_operand(args, 2), *file = omq_cli_value(args, "file");
    enum omq_err err = OMQ_OK;
    if (!text && !file && isatty(STDIN_FILENO))
        omq_command_say("Type the message, then Ctrl-D.");
    if (text)
        omq_buf_put(&draft->payload, text, strlen(text));
    else
        err = omq_file_read(file ? file : "-", limit, &draft->payload, diag);
    draft->message.payload = omq_buf_view(&draft->payload);
    if (err == OMQ_ERR_LIMIT)
        return OMQ_FAIL(diag, err, "split it, or send it with --lines",
                        "the payload is larger than the network's limit of %s",
                        omq_text_size(limit).text);
    return err;
}

void omq_draft_free(struct omq_draft *draft) {
    omq_buf_free(&draft->payload);
    omq_buf_free(&draft->properties);
}
