#include <stdlib.h>

#include "proxy/mqtt/connection.h"

#define FIELD(name) offsetof(struct omq_mqtt_config, name)

const struct omq_config_key omq_mqtt_keys[] = {
    {"deny", OMQ_CONFIG_LIST, FIELD(deny), NULL,
     "A topic filter that no client may subscribe to, such as #. Repeat the key for more."},
    {"max_keepalive", OMQ_CONFIG_DURATION, FIELD(max_keepalive), "0",
     "The longest keep-alive of an MQTT 5 client, or 0 for any.", 0,
     (double)(UINT16_MAX *OMQ_SECOND)},
    {NULL},
};

struct omq_mqtt_server *omq_mqtt_server_new(const struct omq_mqtt_options *options) {
    struct omq_mqtt_server *server = omq_alloc(1, sizeof *server);
    server->options = *options;
    return server;
}

void omq_mqtt_server_free(struct omq_mqtt_server *server) {
    if (!server)
        return;
    while (server->connections)
        omq_mqtt_connection_free(server->connections);
    omq_buf_free(&server->scratch);
    free(server);
}
