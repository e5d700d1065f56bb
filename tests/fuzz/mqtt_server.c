/* Each input is all that one client sends. The broker stays, so later inputs meet the sessions,
 * wills and queues that earlier ones left. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "base/log.h"
#include "mqtt/wire.h"
#include "proxy/mqtt/server.h"
#include "tests/support/broker.h"
#include "tests/support/fuzz.h"
#include "tests/support/unit.h"

#define INPUTS_PER_BROKER 500

static void *dir;
static struct test_broker *t;

static void stop(void) {
    test_broker_free(t);
    test_dir_teardown(&dir);
}

static void renew(void) {
    if (t)
        stop();
    else
        atexit(stop);
    omq_log_set_level(OMQ_LOG_ERROR);
    test_dir_setup(&dir);
    t = test_broker_new(dir);
    test_broker_restart(t);
}

static void check_framing(struct evbuffer *answers) {
    size_t left = evbuffer_get_length(answers), len;
    const uint8_t *pos = evbuffer_pullup(answers, -1);
    OMQ_ASSERT(left == 0 || pos[0] == OMQ_MQTT_CONNACK << 4);
    for (; left > 0; pos += len, left -= len)
        OMQ_ASSERT(omq_mqtt_measure(OMQ_BYTES(pos, left), &len) == OMQ_OK && len <= left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct omq_mqtt_config config;
    static size_t inputs;
    if (inputs++ % INPUTS_PER_BROKER == 0)
        renew();
    struct omq_mqtt_server *server =
        omq_mqtt_server_new(&(struct omq_mqtt_options){t->base, t->broker, &config, NULL, t->rng});
    struct bufferevent *ends[2];
    OMQ_ASSERT(bufferevent_pair_new(t->base, 0, ends) == 0);
    omq_mqtt_server_adopt(server, ends[1], true);
    bufferevent_enable(ends[0], EV_READ | EV_WRITE);
    for (size_t sent = 0, n; sent < size; sent += n) {
        n = OMQ_MIN(size - sent, 1 + size / 8);
        bufferevent_write(ends[0], data + sent, n);
        event_base_loop(t->base, EVLOOP_NONBLOCK);
    }
    check_framing(bufferevent_get_input(ends[0]));
    omq_mqtt_server_free(server);
    bufferevent_free(ends[0]);
    event_base_loop(t->base, EVLOOP_NONBLOCK);
    OMQ_ASSERT(omq_broker_status(t->broker).apps == 0);
    return 0;
}
