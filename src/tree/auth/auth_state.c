#include "tree/auth/auth_state.h"

uint32_t omq_auth_in_force(const struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    return keys->in_force ? keys->in_force(keys->ctx) : 1;
}

bool omq_auth_key(const struct omq_auth *a, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]) {
    const struct omq_auth_keys *keys = &a->config.keys;
    if (generation != 1)
        return generation > 1 && keys->key && keys->key(keys->ctx, generation, out);
    memcpy(out, a->config.first_key, OMQ_KEY_LEN);
    return true;
}

uint64_t omq_auth_awaited(const struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    return keys->awaited_answer ? keys->awaited_answer(keys->ctx) : 0;
}

bool omq_auth_has_key(const struct omq_auth *a) {
    uint8_t key[OMQ_KEY_LEN];
    bool has = omq_auth_key(a, a->demanded, key);
    omq_wipe(key, sizeof key);
    return has;
}

struct omq_auth_control omq_auth_inspect(const struct omq_auth *a, struct omq_bytes event) {
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_event parsed;
    if (!keys->inspect || omq_event_parse(&parsed, event) != OMQ_OK || parsed.generation != 0)
        return (struct omq_auth_control){0};
    return keys->inspect(keys->ctx, &parsed);
}

bool omq_auth_keep(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control) {
    const struct omq_auth_control *held = &a->announced;
    if (control.kind != OMQ_AUTH_RECORD || control.generation < held->generation ||
        (control.generation == held->generation && control.time <= held->time))
        return false;
    a->deliver_at = 0;
    a->announced = control;
    a->record.len = 0;
    omq_buf_put(&a->record, event.data, event.len);
    return true;
}

void omq_auth_adopt(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control) {
    if (omq_auth_keep(a, event, control))
        a->config.host.store(a->config.host.ctx, event);
}
