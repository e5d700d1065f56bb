#include "broker/apps.h"

#include <utlist.h>

void omq_app_unlist(struct omq_app_state *app) {
    if (app->wake_list)
        DL_DELETE2(*app->wake_list, app, wake_prev, wake_next);
    app->wake_list = NULL;
}

static void enlist(struct omq_app_state *app, struct omq_app_state **list) {
    omq_app_unlist(app);
    app->wake_list = list;
    DL_APPEND2(*list, app, wake_prev, wake_next);
}

static void on_tick(void *ctx) {
    struct omq_apps *all = ctx;
    while (all->waking) {
        struct omq_app_state *app = all->waking;
        omq_app_unlist(app);
        app->callbacks.wake(app->callbacks.ctx);
    }
}

void omq_app_wake(struct omq_app_state *app) {
    struct omq_apps *all = app->all;
    if (!app->connected || app->wake_list == &all->waking)
        return;
    enlist(app, &all->waking);
    if (all->tick.pending)
        return;
    all->tick = (struct omq_deadline){.expire = on_tick, .ctx = all};
    omq_deadline_set(&app->env->deadlines, &all->tick, 0);
}

void omq_app_wait(struct omq_app_state *app) {
    if (!app->wake_list)
        enlist(app, &app->all->waiting);
}

void omq_apps_update_pause(struct omq_apps *all) {
    bool paused = all->holding_back > 0 || !omq_env_disk_keeps_up(all->env);
    if (!all->env->started || paused == all->env->status.paused)
        return;
    all->env->status.paused = paused;
    all->env->network.pause(all->env->network.ctx, paused);
}

void omq_apps_recheck(struct omq_apps *all) {
    omq_apps_update_pause(all);
    while (all->waiting)
        omq_app_wake(all->waiting);
}
