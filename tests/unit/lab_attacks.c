/* Each attack must win where a design leaks, or its failure against steady would show nothing. */
#include <math.h>

#include "lab/attacks/flow.h"
#include "lab/sim/null_suite.h"
#include "lab/sim/stage.h"
#include "lab/study/experiment.h"
#include "lab/study/recording.h"
#include "lab/study/runner.h"
#include "lab/tree/apps.h"
#include "mixnet/trace/trace.h"
#include "tests/support/unit.h"

#define GATEWAYS 8
#define EVENT 1000
#define FULL 3.0 /* bits */
#define BRISK "rate=1 lead=1s latency=100ms "

/* `keys` holds assignments with spaces between them. */
static void make(struct omq_scenario *scenario, const char *attack, const char *keys) {
    const char *words[24] = {"gateways=8", "trials=4"};
    struct omq_recipe recipe = {.attack = attack, .assignments = words, .assignment_count = 2};
    struct omq_diag diag;
    char *copy = omq_strdup(keys), *rest = NULL;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        words[recipe.assignment_count++] = word;
    if (omq_scenario_make(scenario, &recipe, &diag) != OMQ_OK)
        fail_msg("%s %s: %s", attack, keys, diag.cause);
    free(copy);
}

static void run(struct omq_summary *summary, const char *attack, const char *keys, size_t threads) {
    struct omq_scenario scenario;
    make(&scenario, attack, keys);
    omq_runner_run(&(struct omq_runner){threads}, &scenario, 1, summary);
    omq_scenario_free(&scenario);
}

static void attacks_win_where_designs_leak_and_only_there(void **state) {
    static const struct {
        const char *attack, *keys;
        bool wins;
    } cases[] = {
        {"timing", "duration=15s", false},
        {"timing", "duration=15s mixes=none", false},
        {"timing", "duration=15s mixes=2+3 observer=local reach=0.5", false},
        {"timing", "duration=30s jitter=150ms", false},
        {"timing", BRISK "duration=12s target=publisher", false},
        {"flood", BRISK "duration=15s", false},
        {"disclosure", "duration=1min", false},
        {"intersection", "duration=1min online=1", false},
        {"timing", BRISK "duration=3s mixes=all", true},
        {"timing", BRISK "duration=12s target=publisher mixes=all", true},
        {"disclosure", "duration=1min mixes=all", true},
        {"timing", BRISK "duration=12s active=yes", true},
        {"timing", BRISK "duration=12s active=yes observer=none", true},
        {"start", "duration=30s", true},
        {"start", "design=tor", true},
        {"timing", BRISK "duration=20s stall_every=6s", true},
        {"intersection", "duration=2min session=40s", true},
        {"intersection", BRISK "duration=40s online=1 arrive=35s gateways=3", true},
        {"n-1", BRISK "duration=30s", true},
        {"timing", "pace=eager duration=8s", true},
        {"timing", "pace=eager duration=15s mixes=none", true},
        {"timing", "pace=eager duration=5s target=publisher", true},
        {"timing", "pace=eager duration=5s observer=none mixes=2+3", false},
        {"n-1", "pace=eager duration=15s", true},
        {"flood", "pace=eager duration=20s", true},
        {"timing", BRISK "duration=15s rotate_every=10s", false},
        {"timing", "pace=eager duration=8s rotate_every=10s", true},
        {"timing", "design=tor interval=2s", true},
        {"timing", "design=threshold batch=4 interval=2s", true},
        {"timing", "design=pool batch=4 pool=2 interval=2s duration=2min", true},
        {"timing", "design=poisson interval=2s duration=1min", true},
        {"disclosure", "design=threshold batch=4 duration=20min", true},
        {"n-1", "design=pool batch=4 pool=2 interval=2s", true},
        {"frequency", "design=tor topics=4 skew=1.5 interval=500ms", true},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_summary summary;
        run(&summary, cases[i].attack, cases[i].keys, 1);
        double success = omq_summary_figure(&summary, OMQ_FIGURE_SUCCESS).value;
        double entropy = omq_summary_figure(&summary, OMQ_FIGURE_ENTROPY).value;
        if (cases[i].wins ? success < 0.74 || entropy > 1 : entropy < FULL - 0.05)
            fail_msg("%s %s: success %g, entropy %g", cases[i].attack, cases[i].keys, success,
                     entropy);
    }
}

static void warm_up_hides_a_gateways_start(void **state) {
    struct omq_summary cold, warm;
    (void)state;
    run(&cold, "intersection", "duration=4min online=1 arrive=1min", 1);
    run(&warm, "intersection", "duration=4min online=1 arrive=1min warm_up=150s", 1);
    assert_true(omq_summary_figure(&warm, OMQ_FIGURE_ENTROPY).value >
                omq_summary_figure(&cold, OMQ_FIGURE_ENTROPY).value + 0.7);
}

static void warm_up_hides_what_is_sent_at_a_start(void **state) {
    struct omq_summary cold, warm;
    (void)state;
    run(&cold, "start", "session=1min", 1);
    run(&warm, "start", "session=1min warm_up=3min", 1);
    assert_true(omq_summary_figure(&warm, OMQ_FIGURE_ENTROPY).value >
                omq_summary_figure(&cold, OMQ_FIGURE_ENTROPY).value + 0.7);
    assert_true(omq_summary_figure(&warm, OMQ_FIGURE_SURPRISAL).value < FULL);
}

static void a_subscriber_hides_only_among_its_class(void **state) {
    struct omq_summary summary;
    (void)state;
    run(&summary, "timing", BRISK "light=4 duration=70s", 1);
    assert_true(fabs(omq_summary_figure(&summary, OMQ_FIGURE_SURPRISAL).value - 2) < 0.05);
}

static void neither_the_cipher_nor_threads_change_a_figure(void **state) {
    static const char *const scenarios[] = {BRISK "stall_every=5s", "pace=eager"};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(scenarios); i++) {
        struct omq_summary summaries[2];
        for (size_t real = 0; real < 2; real++) {
            char *keys = omq_format("%s gateways=3 trials=2 duration=5s interval=2s cipher=%s",
                                    scenarios[i], real ? "standard" : "null");
            run(&summaries[real], "timing", keys, 1 + real);
            free(keys);
        }
        assert_true(omq_summary_figure(summaries, OMQ_FIGURE_DEGREE).value < 0.9);
        assert_memory_equal(&summaries[0], &summaries[1], sizeof *summaries);
    }
}

/* The leaks that the steady pace must not have are put into a real run's observations, one at a
 * time.
 */
enum leak { NONE, KEEPS_ORDER, ACKNOWLEDGES_AT_ONCE, SENDS_LATER };

static void see(void *ctx, const struct omq_observation *observation) {
    omq_view_see(ctx, observation);
}

static void let_pass(void *ctx, const struct omq_transit *transit, struct omq_fate *fate) {
    (void)ctx;
    (void)transit;
    (void)fate;
}

/* Gateway 0 is the subscriber of `token`, and the publisher of EVENT, which takes many packets. */
static struct omq_view *watch(const struct omq_scenario *s, uint64_t *token) {
    struct omq_view *view =
        omq_view_new(&s->design, &s->adversary, GATEWAYS, OMQ_EVENT_QUEUE_START);
    struct omq_stage stage = omq_stage_product(&(struct omq_stage_config){
        &s->design, &omq_suite_null, 1, GATEWAYS, {view, see}, let_pass});
    for (size_t g = GATEWAYS; g-- > 0;) {
        *token = g;
        stage.subscribe(stage.ctx, g, g);
        stage.set_online(stage.ctx, g, true);
    }
    for (uint8_t second = 1; second < 60; second++) {
        omq_event_queue_run(stage.event_queue, OMQ_EVENT_QUEUE_START + second * OMQ_SECOND);
        stage.inject(stage.ctx, (struct omq_app_event){*token, second});
        if (second == 20)
            stage.publish(stage.ctx, 0, (struct omq_app_event){1, EVENT, 60000});
    }
    stage.free(stage.ctx);
    omq_view_finish(view);
    return view;
}

static void plant(struct omq_view *view, struct omq_pseudonym *mailbox, enum omq_lane lane,
                  enum leak leak) {
    const struct omq_gateway_view *victim = view->gateways;
    for (size_t i = 0; i < OMQ_LENGTH(struct omq_packet_sample, mailbox->lanes[lane]); i++) {
        struct omq_packet_sample *out =
            &OMQ_ITEMS(struct omq_packet_sample, mailbox->lanes[lane])[i];
        struct omq_packet_samples in =
            omq_packet_samples_between(&victim->lanes[lane], out->at, out->at);
        if (leak == KEEPS_ORDER && in.len > 0)
            out->rank = in.items->rank;
        if (leak == SENDS_LATER && in.len > 0)
            ((struct omq_packet_sample *)in.items)->trip += 0.1F;
    }
    for (size_t i = 0; i < mailbox->acknowledged && leak == ACKNOWLEDGES_AT_ONCE; i++) {
        struct omq_segment *segment = &OMQ_ITEMS(struct omq_segment, mailbox->segments)[i];
        double arrived = omq_packet_samples_between(&victim->lanes[OMQ_LANE_EVENTS], segment->sent,
                                                    segment->sent)
                             .items->seconds;
        segment->acknowledged =
            ceil((arrived + omq_seconds(view->design.params.lead)) * view->design.params.rate);
    }
}

static void timing_would_find_kept_order_prompt_acknowledgements_and_slow_sends(void **state) {
    static const bool truth[GATEWAYS] = {true};
    static const struct {
        enum omq_target target;
        enum leak leak;
    } cases[] = {
        {OMQ_TARGET_SUBSCRIBER, NONE},
        {OMQ_TARGET_SUBSCRIBER, KEEPS_ORDER},
        {OMQ_TARGET_SUBSCRIBER, ACKNOWLEDGES_AT_ONCE},
        {OMQ_TARGET_PUBLISHER, NONE},
        {OMQ_TARGET_PUBLISHER, KEEPS_ORDER},
        {OMQ_TARGET_PUBLISHER, SENDS_LATER},
    };
    struct omq_scenario scenario;
    (void)state;
    make(&scenario, "timing", "rate=4 lead=2s");
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_puzzle puzzle = {cases[i].target, .event = EVENT, .from = 15, .until = 45,
                                    .candidates = GATEWAYS};
        struct omq_view *view = watch(&scenario, &puzzle.token);
        struct omq_trial trial = {0};
        bool reads = puzzle.target == OMQ_TARGET_SUBSCRIBER;
        const struct omq_pseudonym *name =
            reads ? omq_find_mailbox(view, &puzzle) : omq_find_event(view, &puzzle, NULL)->by;
        plant(view, (struct omq_pseudonym *)name, reads ? OMQ_LANE_FETCH : OMQ_LANE_PUBLISH,
              cases[i].leak);
        omq_experiment_score(scenario.attack->analysis, view, puzzle, truth, &trial);
        double surprisal = trial.steps[trial.step_count - 1].figures.of[OMQ_FIGURE_SURPRISAL];
        if (cases[i].leak == NONE ? fabs(surprisal - FULL) > 0.05 : surprisal > 1)
            fail_msg("case %zu leaves %g bits", i, surprisal);
        omq_view_free(view);
    }
    omq_scenario_free(&scenario);
}

static void an_eager_entry_pairs_replies_with_requests_and_knows_cover(void **state) {
    static const char *const adversaries[] = {"pace=eager mixes=1+3", "pace=eager mixes=3"};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(adversaries); i++) {
        struct omq_scenario scenario;
        uint64_t token;
        make(&scenario, "timing", adversaries[i]);
        struct omq_view *view = watch(&scenario, &token);
        struct omq_packet_samples sent =
            omq_packet_samples_between(&view->gateways[1].lanes[OMQ_LANE_PUBLISH], 10, 20);
        assert_true(sent.len > 0);
        for (size_t s = 0; s < sent.len; s++)
            assert_true((sent.items[s].answer > 0) == (i == 0) && sent.items[s].on_tick);
        omq_view_free(view);
        omq_scenario_free(&scenario);
    }
}

static void a_standby_packet_counts_only_if_it_arrived(void **state) {
    struct omq_scenario scenario;
    (void)state;
    make(&scenario, "timing", "mixes=none");
    struct omq_view *view = omq_view_new(&scenario.design, &scenario.adversary, 2, 0);
    for (uint32_t g = 0; g < 2; g++)
        omq_view_see(view, &(struct omq_observation){OMQ_SECOND, OMQ_SAW_STANDBY, .gateway = g,
                                                     .mark = g, .value = 4 * OMQ_SECOND});
    omq_view_see(view, &(struct omq_observation){2 * OMQ_SECOND, OMQ_SAW_ARRIVAL, 1, .mark = 1,
                                                 .value = 4 * OMQ_SECOND});
    omq_view_finish(view);
    for (uint32_t g = 0; g < 2; g++)
        assert_int_equal(
            omq_packet_samples_between(&view->gateways[g].lanes[OMQ_LANE_FETCH], 4, 4).len, g);
    omq_view_free(view);
    omq_scenario_free(&scenario);
}

static void count(void *ctx, const struct omq_observation *observation) {
    *(size_t *)ctx += observation->kind == OMQ_SAW_EVENT;
}

static void a_resent_submission_is_observed(void **state) {
    struct omq_buf submission = {0};
    size_t events = 0;
    (void)state;
    omq_event_write_attempts(&submission, &(struct omq_attempt){1, 2}, 1);
    omq_apps_submission(&submission, &(struct omq_swarm_event){0});
    omq_observer_event((struct omq_observer){&events, count}, (struct omq_observation){0},
                       omq_buf_view(&submission));
    assert_true(events > 0);
    omq_buf_free(&submission);
}

static void a_view_holds_only_what_its_adversary_sees(void **state) {
    struct omq_scenario scenario;
    uint64_t token;
    (void)state;
    make(&scenario, "flood", "observer=local reach=0.25");
    scenario.adversary.first = 2 * GATEWAYS - 1;
    struct omq_view *view = watch(&scenario, &token);
    assert_int_equal(view->subscriptions.len + view->events.len, 0);
    for (size_t g = 0; g < GATEWAYS; g++) {
        assert_int_equal(view->gateways[g].sessions.len > 0, g == 0 || g == GATEWAYS - 1);
        for (size_t lane = 0; lane < OMQ_LANES; lane++)
            assert_int_equal(view->gateways[g].lanes[lane].len > 0, g == 0 || g == GATEWAYS - 1);
    }
    omq_view_free(view);
    omq_scenario_free(&scenario);
}

static void a_later_subscriber_is_no_right_answer(void **state) {
    const omq_time start = OMQ_EVENT_QUEUE_START, end = start + OMQ_HOUR;
    const struct omq_observation observations[] = {
        {start, OMQ_SAW_SUBSCRIPTION, OMQ_PLACE_GATEWAY, 0, .value = 7},
        {end, OMQ_SAW_SUBSCRIPTION, OMQ_PLACE_GATEWAY, 1, .value = 7},
        {end, OMQ_SAW_ARRIVAL, OMQ_PLACE_GATEWAY, 0, true},
    };
    struct omq_recording recording = {.gateways = 4};
    struct omq_scenario scenario;
    struct omq_summary summary;
    (void)state;
    make(&scenario, "timing", "trials=1");
    omq_buf_put(&recording.observations, observations, sizeof observations);
    assert_ok(omq_recording_attack(&recording, &scenario, &summary, NULL));
    assert_true(omq_summary_figure(&summary, OMQ_FIGURE_CHANCE).value == 0.25);
    omq_recording_free(&recording);
    omq_scenario_free(&scenario);
}

static void open_sample(const char *name, enum omq_pace pace) {
    struct omq_recording recording = {0};
    struct omq_buf trace = {0};
    struct omq_diag diag;
    test_read(name, &trace);
    assert_ok(omq_recording_add(&recording, omq_buf_view(&trace), "sample", &diag));
    assert_int_equal(recording.gateways, 1);
    assert_int_equal(recording.params.packet, 4096);
    assert_int_equal(recording.params.pace, pace);
    assert_int_equal(OMQ_ITEMS(struct omq_observation, recording.observations)->kind,
                     OMQ_SAW_LINK_UP);
    assert_int_equal(omq_recording_finish(&recording, &diag), OMQ_ERR_NOT_FOUND);
    trace.data[strlen("omq-trace")] = OMQ_TRACE_VERSION + 1;
    assert_int_equal(omq_recording_add(&recording, omq_buf_view(&trace), "sample", &diag),
                     OMQ_ERR_VERSION);
    omq_recording_free(&recording);
    omq_buf_free(&trace);
}

static void the_sample_traces_open_and_a_newer_one_does_not(void **state) {
    (void)state;
    open_sample("samples/trace-v1", OMQ_PACE_EAGER);
    open_sample("samples/trace-v2", OMQ_PACE_STEADY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attacks_win_where_designs_leak_and_only_there),
        cmocka_unit_test(warm_up_hides_a_gateways_start),
        cmocka_unit_test(warm_up_hides_what_is_sent_at_a_start),
        cmocka_unit_test(a_subscriber_hides_only_among_its_class),
        cmocka_unit_test(neither_the_cipher_nor_threads_change_a_figure),
        cmocka_unit_test(timing_would_find_kept_order_prompt_acknowledgements_and_slow_sends),
        cmocka_unit_test(an_eager_entry_pairs_replies_with_requests_and_knows_cover),
        cmocka_unit_test(a_standby_packet_counts_only_if_it_arrived),
        cmocka_unit_test(a_resent_submission_is_observed),
        cmocka_unit_test(a_view_holds_only_what_its_adversary_sees),
        cmocka_unit_test(a_later_subscriber_is_no_right_answer),
        cmocka_unit_test(the_sample_traces_open_and_a_newer_one_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
