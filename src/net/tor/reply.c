#include "net/tor/reply.h"

#include <ctype.h>

#define BLANKS " \n"

/* Data ends at a lone dot, and a line of it that starts with a dot has had one added. */
static void add_data(struct omq_tor_reply *reply, struct omq_bytes line) {
    if (line.len > 0 && line.data[0] == '.') {
        line = OMQ_BYTES(line.data + 1, line.len - 1);
        reply->in_data = line.len > 0;
    }
    if (!reply->in_data)
        return;
    omq_buf_put(&reply->text, line.data, line.len);
    omq_buf_u8(&reply->text, '\n');
}

enum omq_err omq_tor_reply_feed(struct omq_tor_reply *reply, struct omq_bytes line) {
    if (reply->complete) {
        omq_buf_free(&reply->text);
        *reply = (struct omq_tor_reply){0};
    }
    if (reply->text.len + line.len >= OMQ_TOR_MAX_REPLY)
        return OMQ_ERR_LIMIT;
    if (line.len > 0 && memchr(line.data, '\0', line.len))
        return OMQ_ERR_MALFORMED;
    if (reply->in_data) {
        add_data(reply, line);
        return OMQ_OK;
    }

    if (line.len < 4 || !strchr(" -+", line.data[3]))
        return OMQ_ERR_MALFORMED;
    reply->code = 0;
    for (size_t i = 0; i < 3; i++) {
        if (!isdigit(line.data[i]))
            return OMQ_ERR_MALFORMED;
        reply->code = reply->code * 10 + (unsigned)(line.data[i] - '0');
    }
    reply->complete = line.data[3] == ' ';
    reply->in_data = line.data[3] == '+';
    omq_buf_put(&reply->text, line.data + 4, line.len - 4);
    /* The data of "250+key=" is that key's value, so it continues the line. */
    if (!reply->complete && !reply->in_data)
        omq_buf_u8(&reply->text, '\n');
    return OMQ_OK;
}

/* Reads the C escape that follows a backslash, and returns where it ends. */
static const char *read_escape(const char *at, struct omq_buf *out) {
    static const char letters[] = "nrt", meanings[] = "\n\r\t";
    unsigned octal = 0;
    size_t digits = 0;
    for (; digits < 3 && at[digits] >= '0' && at[digits] <= '7'; digits++)
        octal = octal * 8 + (unsigned)(at[digits] - '0');
    if (digits > 0) {
        omq_buf_u8(out, (uint8_t)octal);
        return at + digits;
    }
    const char *letter = strchr(letters, *at);
    omq_buf_u8(out, (uint8_t)(letter ? meanings[letter - letters] : *at));
    return at + 1;
}

/* Reads from after an opening quote, and returns where the string ends. */
static const char *read_quoted(const char *at, struct omq_buf *out) {
    while (*at && *at != '"') {
        if (at[0] == '\\' && at[1])
            at = read_escape(at + 1, out);
        else
            omq_buf_u8(out, (uint8_t)*at++);
    }
    return *at ? at + 1 : at;
}

static const char *read_value(const char *at, struct omq_buf *out) {
    if (*at == '"')
        return read_quoted(at + 1, out);
    size_t len = strcspn(at, BLANKS);
    omq_buf_put(out, at, len);
    return at + len;
}

char *omq_tor_field(const char *text, const char *key) {
    struct omq_buf value = {0};
    char *found = NULL;
    for (const char *at = text; *at && !found; at += strspn(at, BLANKS)) {
        struct omq_bytes name = OMQ_BYTES(at, strcspn(at, BLANKS "=\""));
        bool is_pair = at[name.len] == '=';
        value.len = 0;
        at = read_value(at + name.len + is_pair, &value);
        if (is_pair && omq_bytes_equal(name, omq_bytes_of(key)))
            found = omq_strdup(omq_buf_text(&value));
    }
    omq_buf_free(&value);
    return found;
}

struct omq_bytes omq_tor_word(const char *text, size_t index) {
    text += strspn(text, BLANKS);
    for (; index > 0; index--) {
        text += strcspn(text, BLANKS);
        text += strspn(text, BLANKS);
    }
    return OMQ_BYTES(text, strcspn(text, BLANKS));
}
