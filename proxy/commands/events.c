#include "proxy/commands/events.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum omq_err omq_cli_event_read(struct omq_cli_event *event, const struct omq_cli_args *args,
                                struct omq_diag *diag) {
    const char *type = omq_cli_value(args, "content-type"), *pair;
    if (omq_cli_operand(args, 2) && omq_cli_flag(args, "file"))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "give a MESSAGE or --file, not both");
    for (size_t i = 0; (pair = omq_cli_value_at(args, "property", i)); i++) {
        const char *equals = strchr(pair, '=');
        if (!equals || strlen(pair) > UINT16_MAX)
            return OMQ_FAIL(diag, OMQ_ERR_USAGE, "",
                            "--property takes NAME=VALUE, of at most 65535 bytes");
        omq_property_put(&event->properties, OMQ_BYTES(pair, (size_t)(equals - pair)),
                         omq_bytes_of(equals + 1));
    }
    event->message.topic = omq_bytes_of(omq_cli_operand(args, 1));
    event->message.user_properties = omq_buf_view(&event->properties);
    if (type)
        event->message.content_type = omq_bytes_of(type);
    return omq_message_check(&event->message, diag) ? OMQ_ERR_USAGE : OMQ_OK;
}

enum omq_err omq_cli_event_read_payload(struct omq_cli_event *event,
                                        const struct omq_cli_args *args, size_t limit,
                                        struct omq_diag *diag) {
    const char *text = omq_cli_operand(args, 2), *file = omq_cli_value(args, "file");
    enum omq_err err = OMQ_OK;
    if (!text && !file && isatty(STDIN_FILENO))
        omq_command_say("Type the message, then Ctrl-D.");
    if (text)
        omq_buf_put(&event->payload, text, strlen(text));
    else
        err = omq_file_read(file ? file : "-", limit, &event->payload, diag);
    event->message.payload = omq_buf_view(&event->payload);
    if (err == OMQ_ERR_LIMIT)
        return OMQ_FAIL(diag, err, "split it, or send it with --lines",
                        "the payload is larger than the network's limit of %s",
                        omq_text_size(limit).text);
    return err;
}

void omq_cli_event_free(struct omq_cli_event *event) {
    omq_buf_free(&event->payload);
    omq_buf_free(&event->properties);
}
