#include "proxy/mqtt/publish.h"

#include "space/topic.h"

enum omq_mqtt_reason omq_mqtt_refusal(enum omq_err err, const struct omq_message *message) {
    if (err == OMQ_ERR_FULL)
        return OMQ_MQTT_QUOTA;
    if (err == OMQ_ERR_DENIED)
        return OMQ_MQTT_NOT_AUTHORIZED;
    if (omq_topic_check(message->topic, NULL))
        return OMQ_MQTT_BAD_TOPIC;
    return err == OMQ_ERR_LIMIT ? OMQ_MQTT_TOO_LARGE : OMQ_MQTT_PROTOCOL_ERROR;
}

static bool resolve_alias(struct omq_mqtt_connection *c, const struct omq_mqtt_properties *given,
                          struct omq_bytes *topic) {
    uint32_t alias = omq_mqtt_number(given, OMQ_MQTT_TOPIC_ALIAS, 0);
    if (omq_mqtt_has(given, OMQ_MQTT_TOPIC_ALIAS) && (alias == 0 || alias > OMQ_MQTT_MAX_ALIASES)) {
        omq_mqtt_end(c, OMQ_MQTT_BAD_ALIAS, "a topic alias is 0, or above the maximum");
        return false;
    }
    if (alias && topic->len > 0)
        omq_mqtt_alias_set(&c->theirs, alias, *topic);
    else if (alias)
        *topic = omq_mqtt_alias_get(&c->theirs, alias);
    if (topic->len == 0)
        omq_mqtt_end(c, OMQ_MQTT_PROTOCOL_ERROR, "a PUBLISH has no topic, and no alias for one");
    return topic->len > 0;
}

bool omq_mqtt_on_publish(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p) {
    struct omq_message message = omq_mqtt_message(&p->publish, &c->server->scratch);
    enum omq_mqtt_type answer = message.qos == 1 ? OMQ_MQTT_PUBACK : OMQ_MQTT_PUBREC;
    if (!resolve_alias(c, &p->publish.properties, &message.topic))
        return true;
    if (message.qos == 2 && omq_session_holds(c->session, p->id)) {
        omq_mqtt_send_ack(c, answer, p->id, OMQ_MQTT_SUCCESS, NULL);
        return true;
    }
    bool can_be_told = message.qos > 0 && c->version == OMQ_MQTT_5;
    if (can_be_told && omq_session_held(c->session) >= OMQ_MQTT_MAX_RECEIVE) {
        omq_mqtt_end(c, OMQ_MQTT_TOO_MANY_IN_FLIGHT, "the client went past the Receive Maximum");
        return true;
    }
    struct omq_diag diag;
    enum omq_err err = omq_session_publish(c->session, &message, &diag);
    if (err == OMQ_ERR_FULL)
        return false;
    if (!err && message.qos == 2)
        omq_session_hold(c->session, p->id);
    if (err == OMQ_ERR_DENIED && can_be_told)
        omq_mqtt_send_ack(c, answer, p->id, OMQ_MQTT_NOT_AUTHORIZED, diag.cause);
    else if (err)
        omq_mqtt_end(c, omq_mqtt_refusal(err, &message), diag.cause);
    else if (message.qos > 0)
        omq_mqtt_send_ack(c, answer, p->id, OMQ_MQTT_SUCCESS, NULL);
    return true;
}

void omq_mqtt_on_release(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p) {
    bool known = omq_session_release(c->session, p->id);
    omq_mqtt_send_ack(c, OMQ_MQTT_PUBCOMP, p->id, known ? OMQ_MQTT_SUCCESS : OMQ_MQTT_ID_NOT_FOUND,
                      NULL);
}
