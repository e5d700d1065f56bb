/* The Tor transport, against a scripted tor. The system tests use a real one. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "net/dial.h"
#include "net/fetch.h"
#include "net/listener.h"
#include "net/service.h"
#include "tests/support/loop.h"

#define HASH_OF_NOTHING "0000000000000000000000000000000000000000000000000000000000000000"

struct fake_tor {
    const struct test_loop *loop;
    struct omq_listener *control_port, *socks_port;
    struct omq_endpoint_text control_address, socks_address;
    struct bufferevent *control, *streams[8];
    size_t stream_count;
    const char *auth; /* the rest of PROTOCOLINFO's AUTH line */
    int progress;
    bool stalls_once; /* leaves the first CONNECT unanswered, and grants the rest */
    struct omq_buf commands, logins, targets;
    struct omq_transport *transport;
};

static bool starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void answer(const struct fake_tor *tor, const char *line, struct evbuffer *out) {
    if (starts(line, "PROTOCOLINFO"))
        evbuffer_add_printf(out, "250-PROTOCOLINFO 1\r\n250-AUTH %s\r\n250 OK\r\n", tor->auth);
    else if (starts(line, "AUTHCHALLENGE"))
        evbuffer_add_printf(out, "250 AUTHCHALLENGE SERVERHASH=" HASH_OF_NOTHING
                                 " SERVERNONCE=" HASH_OF_NOTHING "\r\n");
    else if (starts(line, "AUTHENTICATE") && strcmp(line, "AUTHENTICATE 7077") != 0)
        evbuffer_add_printf(out, "515 Authentication failed\r\n");
    else if (starts(line, "GETINFO"))
        evbuffer_add_printf(out,
                            "250-status/circuit-established=1\r\n250-network-liveness=up\r\n"
                            "250-net/listeners/socks=\"%s\"\r\n250-status/bootstrap-phase=NOTICE "
                            "BOOTSTRAP PROGRESS=%d SUMMARY=\"Loading\"\r\n250 OK\r\n",
                            tor->socks_address.text, tor->progress);
    else
        evbuffer_add_printf(out, strstr(line, "PoW") ? "513 Invalid argument\r\n" : "250 OK\r\n");
}

static void on_commands(struct bufferevent *stream, void *ctx) {
    struct fake_tor *tor = ctx;
    char *line = NULL;
    while ((line = evbuffer_readln(bufferevent_get_input(stream), NULL, EVBUFFER_EOL_CRLF))) {
        omq_buf_printf(&tor->commands, "%s\n", line);
        answer(tor, line, bufferevent_get_output(stream));
        free(line);
    }
}

/* Notes each login and target, and then says that the onion cannot be found. */
static void on_socks(struct bufferevent *stream, void *ctx) {
    struct fake_tor *tor = ctx;
    char in[300];
    int len = (int)bufferevent_read(stream, in, sizeof in);
    if (in[0] == 1) {
        omq_buf_printf(&tor->logins, "%.32s", in + len - 32);
        bufferevent_write(stream, "\1\0", 2);
    } else if (len <= 4) {
        bufferevent_write(stream, "\5\2", 2);
    } else if (tor->stalls_once) {
        if (stream != tor->streams[0])
            bufferevent_write(stream, "\5\0\0\1\0\0\0\0\0\0!", 11);
    } else {
        omq_buf_printf(&tor->targets, "%d:%.*s ", in[3], in[4], in + 5);
        bufferevent_write(stream, "\5\360\0\1\0\0\0\0\0\0", 10);
    }
}

static struct bufferevent *serve(struct fake_tor *tor, int fd, bufferevent_data_cb on_input) {
    struct bufferevent *stream = bufferevent_socket_new(tor->loop->base, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(stream, on_input, NULL, NULL, tor);
    bufferevent_enable(stream, EV_READ);
    return stream;
}

static void hang_up(struct fake_tor *tor) {
    if (tor->control)
        bufferevent_free(tor->control);
    tor->control = NULL;
    tor->commands.len = 0;
}

static void accept_control(void *ctx, int fd) {
    struct fake_tor *tor = ctx;
    hang_up(tor);
    tor->control = serve(tor, fd, on_commands);
}

static void accept_socks(void *ctx, int fd) {
    struct fake_tor *tor = ctx;
    assert_true(tor->stream_count < OMQ_COUNT(tor->streams));
    tor->streams[tor->stream_count++] = serve(tor, fd, on_socks);
}

static void start(struct fake_tor *tor, const struct test_loop *loop, char *password) {
    *tor = (struct fake_tor){.loop = loop, .auth = "METHODS=HASHEDPASSWORD", .progress = 100};
    tor->control_port =
        omq_listener_new(loop->base, test_listen(&tor->control_address), accept_control, tor);
    tor->socks_port =
        omq_listener_new(loop->base, test_listen(&tor->socks_address), accept_socks, tor);
    struct omq_transport_config config = {.control = tor->control_address.text,
                                          .password = password};
    assert_ok(omq_transport_new(&tor->transport, loop->base, &config, loop->dir, NULL));
}

static void stop(struct fake_tor *tor) {
    omq_transport_free(tor->transport);
    hang_up(tor);
    for (size_t i = 0; i < tor->stream_count; i++)
        bufferevent_free(tor->streams[i]);
    omq_listener_free(tor->control_port);
    omq_listener_free(tor->socks_port);
    omq_buf_free(&tor->commands);
    omq_buf_free(&tor->logins);
    omq_buf_free(&tor->targets);
}

static bool heard(struct fake_tor *tor, const char *text) {
    return strstr(omq_buf_text(&tor->commands), text) != NULL;
}

static void emit(struct fake_tor *tor, const char *event) {
    evbuffer_add_printf(bufferevent_get_output(tor->control), "650 %s\r\n", event);
}

static bool complains(const struct omq_transport *t, const char *text) {
    const struct omq_diag *problem = omq_transport_problem(t);
    return problem && strstr(problem->cause, text);
}

static void note_state(void *ctx, bool up) {
    omq_buf_printf(ctx, "%s ", up ? "up" : "down");
}

static void follows_tor_up_and_down_and_back(void **state) {
    struct fake_tor tor;
    struct omq_buf states = {0};
    start(&tor, *state, "pw");
    struct omq_watch *watch = omq_transport_watch(tor.transport, note_state, &states);
    tor.progress = 45;
    run_until(tor.loop, complains(tor.transport, "45% (Loading)"));
    tor.progress = 100;
    emit(&tor, "STATUS_CLIENT NOTICE CIRCUIT_ESTABLISHED");
    run_until(tor.loop, !omq_transport_problem(tor.transport));
    assert_false(heard(&tor, "TAKEOWNERSHIP"));
    hang_up(&tor);
    run_until(tor.loop, strcmp(omq_buf_text(&states), "up down up ") == 0);
    omq_watch_free(watch);
    omq_buf_free(&states);
    stop(&tor);
}

static void failed_logins_say_why_and_give_no_file_away(void **state) {
    static const struct {
        char *password;
        const char *methods, *file, *cause;
    } cases[] = {
        {"wrong", "HASHEDPASSWORD", "", "refused the password"},
        {NULL, "HASHEDPASSWORD", "", "no way to log in"},
        {NULL, "COOKIE", "cookie", "no way to log in"},
        {NULL, "COOKIE,SAFECOOKIE", "cookie", "does not know the cookie"},
        {NULL, "SAFECOOKIE", "missing", "cannot use tor's cookie"},
        {NULL, "SAFECOOKIE", ".", "not a cookie"},
    };
    const struct test_loop *loop = *state;
    char *cookie = omq_format("%s/cookie", loop->dir);
    assert_ok(omq_file_write(cookie, OMQ_BYTES(HASH_OF_NOTHING, 32), NULL));
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct fake_tor tor;
        start(&tor, loop, cases[i].password);
        char *auth = omq_format("METHODS=%s COOKIEFILE=\"%s/%s\"", cases[i].methods, loop->dir,
                                cases[i].file);
        tor.auth = auth;
        run_until(loop, complains(tor.transport, cases[i].cause));
        assert_int_equal(heard(&tor, "AUTHENTICATE"), cases[i].password != NULL);
        stop(&tor);
        free(auth);
    }
    free(cookie);
}

static void note_dial(void *ctx, int fd, const struct omq_diag *why) {
    assert_int_equal(fd, -1);
    *(struct omq_diag *)ctx = *why;
}

static void note_fetch(void *ctx, const struct omq_fetch_result *result) {
    assert_non_null(result->problem);
    *(struct omq_diag *)ctx = *result->problem;
}

static struct omq_diag dial(const struct test_loop *loop, struct omq_transport *t,
                            const char *address) {
    struct omq_diag why = {0};
    omq_dial(t, address, OMQ_MINUTE, note_dial, &why);
    run_until(loop, why.cause[0]);
    return why;
}

static struct omq_diag fetch(struct fake_tor *tor, const char *address, const char *circuit) {
    struct omq_diag why = {0};
    struct omq_fetcher *fetcher = omq_fetcher_new(tor->transport);
    char *url = omq_format("http://%s/", address);
    struct omq_fetch_request request = {.url = url, .timeout = OMQ_MINUTE, .circuit = circuit};
    omq_fetch(fetcher, &request, note_fetch, &why);
    run_until(tor->loop, why.cause[0]);
    omq_fetcher_free(fetcher);
    free(url);
    return why;
}

static void names_go_to_tor_on_separate_circuits(void **state) {
    struct fake_tor tor;
    start(&tor, *state, "pw");
    run_until(tor.loop, !omq_transport_problem(tor.transport));
    assert_contains(dial(tor.loop, tor.transport, "a.invalid:80").cause, "cannot find it");
    dial(tor.loop, tor.transport, "a.invalid:80");
    const char *circuits[] = {NULL, NULL, "other", "hook", "hook"};
    for (size_t i = 0; i < OMQ_COUNT(circuits); i++)
        assert_contains(fetch(&tor, "b.invalid", circuits[i]).cause, "Tor cannot reach it");
    assert_true(starts(omq_buf_text(&tor.targets), "3:a.invalid 3:a.invalid 3:b.invalid "));
    assert_int_equal(tor.logins.len, 7 * 32);
    for (size_t a = 0; a < 7; a++)
        for (size_t b = a + 1; b < 7; b++)
            assert_int_equal(!memcmp(tor.logins.data + a * 32, tor.logins.data + b * 32, 32),
                             a == 5);
    stop(&tor);
}

static void nothing_connects_directly_whether_tor_is_up_or_not(void **state) {
    struct fake_tor tor;
    struct omq_endpoint_text target;
    int fd = test_listen(&target);
    start(&tor, *state, "pw");
    tor.progress = 5;
    run_until(tor.loop, complains(tor.transport, "5%"));
    assert_contains(dial(tor.loop, tor.transport, target.text).cause, "not connected yet");
    assert_contains(fetch(&tor, target.text, NULL).cause, "not connected yet");
    assert_int_equal(tor.stream_count, 0);

    tor.progress = 100;
    emit(&tor, "NETWORK_LIVENESS UP");
    run_until(tor.loop, !omq_transport_problem(tor.transport));
    setenv("no_proxy", "*", 1);
    dial(tor.loop, tor.transport, target.text);
    fetch(&tor, target.text, NULL);
    assert_int_equal(tor.stream_count, 2);
    assert_int_equal(accept(fd, NULL, NULL), -1);
    close(fd);
    stop(&tor);
}

static void note_socket(void *ctx, int fd, const struct omq_diag *why) {
    assert_null(why);
    *(int *)ctx = fd;
}

static void a_dial_that_hangs_is_overtaken_on_another_circuit(void **state) {
    struct fake_tor tor;
    int fd = -1;
    char first_byte = 0;
    start(&tor, *state, "pw");
    tor.stalls_once = true;
    run_until(tor.loop, !omq_transport_problem(tor.transport));
    omq_dial(tor.transport, "a.invalid:80", 9 * OMQ_SECOND, note_socket, &fd);
    run_until(tor.loop, fd >= 0);
    assert_memory_not_equal(tor.logins.data, tor.logins.data + 32, 32);
    assert_int_equal(read(fd, &first_byte, 1), 1);
    assert_int_equal(first_byte, '!');
    close(fd);
    stop(&tor);
}

static void tcp_looks_up_no_name(void **state) {
    const struct test_loop *loop = *state;
    assert_contains(dial(loop, loop->tcp, "a.invalid:80").cause, "only numeric");
}

static void count_call(void *ctx) {
    ++*(size_t *)ctx;
}

static void emit_upload(struct fake_tor *tor, const char *action, const char *onion,
                        const char *rest) {
    char *event = omq_format("HS_DESC %s %.56s UNKNOWN $dir %s", action, onion, rest);
    emit(tor, event);
    free(event);
}

/* limit: Links and Tor: Streams on one circuit */
static void an_onion_is_ready_with_both_descriptors_and_returns_with_tor(void **state) {
    static const uint8_t seed[OMQ_ONION_SEED_LEN] = {1}, key[32] = {2};
    struct fake_tor tor;
    struct omq_service *service = NULL;
    size_t readies = 0;
    int fd = -1;
    start(&tor, *state, "pw");
    struct omq_service_config config = {seed, "0.0.0.0:0", "node.listen", true,
                                        key,  count_call,  &readies};
    assert_int_equal(omq_service_new(&service, &fd, tor.transport, &config, NULL), OMQ_ERR_CONFIG);
    config.listen = NULL;
    assert_ok(omq_service_new(&service, &fd, tor.transport, &config, NULL));
    const char *onion = omq_service_address(service);
    omq_service_authorize(tor.transport, onion, key);

    for (size_t life = 1; life <= 2; life++) {
        run_until(tor.loop, strstr(omq_service_problem(service)->cause, "being published"));
        assert_true(heard(&tor, ",V3Auth ") && heard(&tor, " ClientAuthV3=") &&
                    heard(&tor, "CLIENT_AUTH_ADD"));
        assert_true(heard(&tor, "=MaxStreamsCloseCircuit,") && heard(&tor, " MaxStreams=4 "));
        assert_int_equal(heard(&tor, "PoWDefensesEnabled=1"), life == 1); /* it was refused */
        emit_upload(&tor, "UPLOAD", onion, "first");
        emit_upload(&tor, "UPLOADED", onion, "");
        tor.commands.len = 0;
        emit(&tor, "SIGNAL NEWNYM");
        run_until(tor.loop, heard(&tor, "ONION_CLIENT_AUTH_ADD"));
        assert_non_null(omq_service_problem(service));
        emit_upload(&tor, "UPLOAD", onion, "second");
        emit_upload(&tor, "FAILED", onion, "REASON=UPLOAD_REJECTED");
        run_until(tor.loop, readies == life);
        hang_up(&tor);
        run_until(tor.loop, omq_service_problem(service));
    }
    omq_service_free(service);
    close(fd);
    stop(&tor);
}

static void a_launched_tor_that_fails_is_explained_and_run_again(void **state) {
    const struct test_loop *loop = *state;
    char *program = omq_format("%s/my tor", loop->dir);
    struct omq_transport_config config = {.program = program};
    struct omq_transport *t = NULL;
    assert_ok(omq_transport_new(&t, loop->base, &config, loop->dir, NULL));
    run_until(loop, complains(t, "cannot run the program"));
    assert_ok(omq_file_write(
        program,
        omq_bytes_of("#!/bin/sh\necho '[warn] No good.'; echo '[err] See above.'; exit 1\n"),
        NULL));
    assert_int_equal(chmod(program, 0700), 0);
    run_until(loop, complains(t, "tor ended with status 1: No good."));
    omq_transport_free(t);
    free(program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_loop(follows_tor_up_and_down_and_back),
        test_with_loop(failed_logins_say_why_and_give_no_file_away),
        test_with_loop(names_go_to_tor_on_separate_circuits),
        test_with_loop(nothing_connects_directly_whether_tor_is_up_or_not),
        test_with_loop(a_dial_that_hangs_is_overtaken_on_another_circuit),
        test_with_loop(tcp_looks_up_no_name),
        test_with_loop(an_onion_is_ready_with_both_descriptors_and_returns_with_tor),
        test_with_loop(a_launched_tor_that_fails_is_explained_and_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
