#include "proxy/commands/events.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proxy/gateway/event.h"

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

/* C0 and C1 controls can make a terminal rewrite the screen, or answer as if the user typed. */
static void disarm(struct omq_buf *text) {
    bool utf8 = omq_text_is_utf8(omq_buf_view(text));
    for (size_t i = 0; i < text->len; i++) {
        uint8_t *c = &text->data[i];
        if (utf8 && c[0] == 0xc2 && c[1] < 0xa0)
            c[0] = c[1] = '?';
        else if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f || (*c > 0x7f && !utf8))
            *c = '?';
    }
}

enum omq_err omq_event_print(const struct omq_message *event, const struct omq_cli_args *args,
                             struct omq_diag *diag) {
    struct omq_buf text = {0};
    struct omq_bytes payload = event->payload;
    if (omq_cli_flag(args, "json")) {
        omq_event_put_json(&text, event, event->retain);
    } else {
        if (omq_cli_flag(args, "verbose"))
            omq_buf_printf(&text, "%.*s ", (int)event->topic.len, (const char *)event->topic.data);
        omq_buf_put(&text, payload.data, payload.len);
        if (!omq_cli_flag(args, "raw") &&
            (payload.len == 0 || payload.data[payload.len - 1] != '\n'))
            omq_buf_u8(&text, '\n');
    }
    if (isatty(STDOUT_FILENO))
        disarm(&text);
    const char *bytes = omq_buf_text(&text);
    bool written = fwrite(bytes, 1, text.len, stdout) == text.len && fflush(stdout) == 0;
    omq_buf_free(&text);
    return written ? OMQ_OK
                   : OMQ_FAIL(diag, OMQ_ERR_IO, "check the disk or pipe that it goes to",
                              "cannot write the output: %s", strerror(errno));
}
