#include "mixnet/matcher/store/nats/cluster.h"

#include <nats/nats.h>

#include "base/text.h"

#define WAIT_MS 2000
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define MARK_KEY "mark"

struct omq_cluster {
    natsOptions *options;
    int replicas;
    char *name; /* of the stream and of the bucket */
    char *bucket_stream, *log_subject, *news_subject, *retained_subjects;
    natsConnection *connection;
    natsSubscription *news;
    jsCtx *js;
    kvStore *bucket;
};

/* libnats's own text names no server, so it shows no password. */
static enum omq_err outcome(natsStatus status, const char *doing, struct omq_diag *diag) {
    if (status == NATS_OK)
        return OMQ_OK;
    const char *hint =
        status == NATS_MAX_PAYLOAD
            ? "raise max_payload on the NATS servers to twice network.max_event, and at least 1MB"
        : status == NATS_CONNECTION_AUTH_FAILED
            ? "check matcher.nats_url and matcher.nats_credentials"
        : status == NATS_SECURE_CONNECTION_WANTED
            ? "that server offers no TLS, so nothing was sent; turn TLS on in its config"
        : status == NATS_SSL_ERROR
            ? "check matcher.nats_ca, nats_certificate and nats_key"
            : "check that most servers of the cluster run, with JetStream and free disk";
    return OMQ_FAIL(diag, OMQ_ERR_IO, hint, "cannot %s NATS: %s", doing,
                    natsStatus_GetText(status));
}

static struct omq_bytes data_of(const natsMsg *message) {
    return OMQ_BYTES(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncasecmp(text + strspn(text, " \t"), prefix, strlen(prefix)) == 0;
}

/* libnats skips whatever comes before "://" unread, and takes two URLs for one with a long
 * password. The URL is not repeated, since it may hold a password. */
static enum omq_err check_url(const char *url, struct omq_diag *diag) {
    const char *mark = strstr(url, "://");
    if (mark && strstr(mark + 1, "://"))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "repeat the key for each server",
                        "a matcher.nats_url holds more than one URL");
    if (mark ? !has_prefix(url, "nats://") && !has_prefix(url, "tls://")
             : strstr(url, ":/") != NULL)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "start it with tls:// or nats://",
                        "a matcher.nats_url has an unknown scheme");
    return OMQ_OK;
}

/* The setting holds for the whole connection: for every listed server, for those that the cluster
 * announces, and after each reconnect. */
static bool needs_tls(const struct omq_store_config *config) {
    bool needed = config->nats_ca || config->nats_certificate;
    for (size_t i = 0; i < config->nats_url.len; i++)
        needed = needed || has_prefix(config->nats_url.items[i], "tls:");
    return needed;
}

static natsStatus set_options(natsOptions *options, const struct omq_store_config *config) {
    natsStatus status = natsOptions_SetServers(options, (const char **)config->nats_url.items,
                                               (int)config->nats_url.len);
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, 200);
    natsOptions_SetPingInterval(options, WAIT_MS);
    natsOptions_SetSendAsap(options, true);
    if (!status && config->nats_credentials)
        status = natsOptions_SetUserCredentialsFromFiles(options, config->nats_credentials, NULL);
    if (!status && needs_tls(config))
        status = natsOptions_SetSecure(options, true);
    if (!status && config->nats_ca)
        status = natsOptions_LoadCATrustedCertificates(options, config->nats_ca);
    if (!status && (config->nats_certificate || config->nats_key))
        status =
            natsOptions_LoadCertificatesChain(options, config->nats_certificate, config->nats_key);
    return status;
}

enum omq_err omq_cluster_new(struct omq_cluster **out, const struct omq_store_config *config,
                             struct omq_diag *diag) {
    const char *name = config->nats_name;
    if (config->nats_url.len == 0)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "set matcher.nats_url = nats://HOST:PORT",
                        "the NATS store has no server");
    if (!name || name[strspn(name, NAME_LETTERS)])
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "use letters, digits, _ and -",
                        "matcher.nats_name is not a valid name");
    for (size_t i = 0; i < config->nats_url.len; i++)
        if (check_url(config->nats_url.items[i], diag) != OMQ_OK)
            return OMQ_ERR_CONFIG;
    struct omq_cluster *c = omq_alloc(1, sizeof *c);
    c->replicas = (int)config->nats_replicas;
    c->name = omq_strdup(name);
    c->bucket_stream = omq_format("KV_%s", name);
    c->log_subject = omq_format("%s.log", name);
    c->news_subject = omq_format("%s.news", name);
    c->retained_subjects = omq_format("$KV.%s.*.*", name);
    natsStatus status = natsOptions_Create(&c->options);
    if (status || (status = set_options(c->options, config))) {
        omq_cluster_free(c);
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG,
                        "check the nats_ keys of [matcher], and the files that they name",
                        "cannot use the NATS settings: %s", natsStatus_GetText(status));
    }
    *out = c;
    return OMQ_OK;
}

void omq_cluster_free(struct omq_cluster *c) {
    if (!c)
        return;
    kvStore_Destroy(c->bucket);
    jsCtx_Destroy(c->js);
    natsSubscription_Destroy(c->news);
    natsConnection_Destroy(c->connection);
    natsOptions_Destroy(c->options);
    /* No nats_Close: after TLS it frees state of OpenSSL's, which then crashes at exit. */
    free(c->name);
    free(c->bucket_stream);
    free(c->log_subject);
    free(c->news_subject);
    free(c->retained_subjects);
    free(c);
}

static natsStatus make_stream(struct omq_cluster *c) {
    jsStreamConfig stream;
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, c->js, c->name, NULL, NULL);
    jsStreamInfo_Destroy(info);
    if (status != NATS_NOT_FOUND)
        return status;
    jsStreamConfig_Init(&stream);
    stream.Name = c->name;
    stream.Subjects = (const char **)&c->log_subject;
    stream.SubjectsLen = 1;
    stream.Replicas = c->replicas;
    return js_AddStream(NULL, c->js, &stream, NULL, NULL);
}

/* A bucket is a stream. It is made as one here, since libnats would make it refuse the deletion of
 * a single value, and answer reads from replicas that may lag. */
static natsStatus make_bucket(struct omq_cluster *c) {
    jsStreamConfig stream;
    natsStatus status = js_KeyValue(&c->bucket, c->js, c->name);
    if (status != NATS_NOT_FOUND)
        return status;
    char *subjects = omq_format("$KV.%s.>", c->name);
    jsStreamConfig_Init(&stream);
    stream.Name = c->bucket_stream;
    stream.Subjects = (const char **)&subjects;
    stream.SubjectsLen = 1;
    stream.MaxMsgsPerSubject = 1;
    stream.Replicas = c->replicas;
    status = js_AddStream(NULL, c->js, &stream, NULL, NULL);
    free(subjects);
    return status ? status : js_KeyValue(&c->bucket, c->js, c->name);
}

enum omq_err omq_cluster_connect(struct omq_cluster *c, struct omq_diag *diag) {
    natsStatus status =
        c->connection ? NATS_OK : natsConnection_Connect(&c->connection, c->options);
    if (!status && !c->news)
        status = natsConnection_SubscribeSync(&c->news, c->connection, c->news_subject);
    if (!status && !c->js)
        status = natsConnection_JetStream(&c->js, c->connection, &(jsOptions){.Wait = WAIT_MS});
    if (!status)
        status = make_stream(c);
    if (!status && !c->bucket)
        status = make_bucket(c);
    return outcome(status, "connect to", diag);
}

enum omq_err omq_cluster_append(struct omq_cluster *c, struct omq_bytes batch, uint64_t unread,
                                struct omq_diag *diag) {
    jsPubAck *ack = NULL;
    natsStatus status =
        js_Publish(&ack, c->js, c->log_subject, batch.data, (int)batch.len, NULL, NULL);
    bool shrunk = !status && ack->Sequence < unread;
    jsPubAck_Destroy(ack);
    if (shrunk)
        return OMQ_FAIL(diag, OMQ_ERR_EXPIRED,
                        "stop every matcher, and delete the stream and the bucket's key `" MARK_KEY
                        "`",
                        "the log in NATS has lost messages that this matcher had read");
    if (!status)
        natsConnection_Publish(c->connection, c->news_subject, NULL, 0);
    return outcome(status, "append to", diag);
}

bool omq_cluster_has_news(struct omq_cluster *c) {
    bool news = false;
    uint64_t count;
    natsMsg *message;
    while (natsSubscription_QueuedMsgs(c->news, &count) == NATS_OK && count > 0) {
        if (natsSubscription_NextMsg(&message, c->news, 1) == NATS_OK)
            natsMsg_Destroy(message);
        news = true;
    }
    return news;
}

enum omq_err omq_cluster_extent(struct omq_cluster *c, uint64_t *first, uint64_t *end,
                                struct omq_diag *diag) {
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, c->js, c->name, NULL, NULL);
    *first = status ? 0 : info->State.FirstSeq;
    *end = status ? 0 : info->State.LastSeq + 1;
    jsStreamInfo_Destroy(info);
    return outcome(status, "read from", diag);
}

enum omq_err omq_cluster_get(struct omq_cluster *c, uint64_t sequence, struct omq_buf *out,
                             struct omq_diag *diag) {
    natsMsg *message = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetMsg(&message, c->js, c->name, sequence, NULL, &code);
    if (!status)
        omq_buf_put(out, data_of(message).data, data_of(message).len);
    natsMsg_Destroy(message);
    return code == JSNoMessageFoundErr ? OMQ_ERR_NOT_FOUND : outcome(status, "read from", diag);
}

static enum omq_err scan_next(natsSubscription *subscription, bool *more, omq_cluster_each *each,
                              void *ctx, struct omq_diag *diag) {
    natsMsg *message = NULL;
    jsMsgMetaData *about = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, subscription, WAIT_MS);
    if (!status)
        status = natsMsg_GetMetaData(&about, message);
    enum omq_err err = status ? outcome(status, "read from", diag)
                              : each(ctx, about->Sequence.Stream, data_of(message), diag);
    *more = !err && about && about->NumPending > 0;
    jsMsgMetaData_Destroy(about);
    natsMsg_Destroy(message);
    return err;
}

static enum omq_err scan(struct omq_cluster *c, const char *stream, const char *subject,
                         uint64_t from, omq_cluster_each *each, void *ctx, struct omq_diag *diag) {
    jsSubOptions options = {.Stream = stream, .Ordered = true};
    natsSubscription *subscription = NULL;
    jsConsumerInfo *info = NULL;
    jsConsumerConfig_Init(&options.Config);
    options.Config.DeliverPolicy = js_DeliverByStartSequence;
    options.Config.OptStartSeq = from;
    natsStatus status = js_SubscribeSync(&subscription, c->js, subject, NULL, &options, NULL);
    if (!status)
        status = natsSubscription_GetConsumerInfo(&info, subscription, NULL, NULL);
    enum omq_err err = outcome(status, "read from", diag);
    for (bool more = info && info->NumPending + info->Delivered.Consumer > 0; more;)
        err = scan_next(subscription, &more, each, ctx, diag);
    jsConsumerInfo_Destroy(info);
    natsSubscription_Destroy(subscription);
    return err;
}

enum omq_err omq_cluster_scan_log(struct omq_cluster *c, uint64_t from, omq_cluster_each *each,
                                  void *ctx, struct omq_diag *diag) {
    return scan(c, c->name, c->log_subject, from, each, ctx, diag);
}

enum omq_err omq_cluster_scan_retained(struct omq_cluster *c, omq_cluster_each *each, void *ctx,
                                       struct omq_diag *diag) {
    return scan(c, c->bucket_stream, c->retained_subjects, 1, each, ctx, diag);
}

/* Appends a key's value to `out`. The revision is 0 if it has none. */
static enum omq_err load(struct omq_cluster *c, const char *key, struct omq_buf *out,
                         uint64_t *revision, struct omq_diag *diag) {
    kvEntry *entry = NULL;
    natsStatus status = kvStore_Get(&entry, c->bucket, key);
    *revision = status ? 0 : kvEntry_Revision(entry);
    if (!status)
        omq_buf_put(out, kvEntry_Value(entry), (size_t)kvEntry_ValueLen(entry));
    kvEntry_Destroy(entry);
    return status == NATS_NOT_FOUND ? OMQ_OK : outcome(status, "read from", diag);
}

/* Fails if another matcher has changed the key since it had `*revision`. */
static enum omq_err replace(struct omq_cluster *c, const char *key, struct omq_bytes value,
                            uint64_t *revision, struct omq_diag *diag) {
    natsStatus status =
        *revision ? kvStore_Update(revision, c->bucket, key, value.data, (int)value.len, *revision)
                  : kvStore_Create(revision, c->bucket, key, value.data, (int)value.len);
    return outcome(status, "write to", diag);
}

enum omq_err omq_cluster_retain(struct omq_cluster *c, const uint8_t space[static OMQ_ID_LEN],
                                const uint8_t slot[static OMQ_ID_LEN], struct omq_bytes value,
                                uint64_t *sequence, struct omq_diag *diag) {
    struct omq_buf key = {0}, stored = {0};
    uint64_t ours = 0, theirs = 0;
    omq_text_put_hex(&key, OMQ_BYTES(space, OMQ_ID_LEN));
    omq_buf_u8(&key, '.');
    omq_text_put_hex(&key, OMQ_BYTES(slot, OMQ_ID_LEN));
    enum omq_err err = omq_nats_batch_read(value, &ours, NULL, NULL, diag);
    if (!err)
        err = load(c, omq_buf_text(&key), &stored, sequence, diag);
    if (!err && *sequence)
        err = omq_nats_batch_read(omq_buf_view(&stored), &theirs, NULL, NULL, diag);
    if (!err && theirs < ours)
        err = replace(c, omq_buf_text(&key), value, sequence, diag);
    else
        *sequence = 0;
    omq_buf_free(&key);
    omq_buf_free(&stored);
    return err;
}

enum omq_err omq_cluster_unretain(struct omq_cluster *c, uint64_t sequence, struct omq_diag *diag) {
    jsErrCode answer = 0; /* any answer means that the value is gone */
    natsStatus status = js_DeleteMsg(c->js, c->bucket_stream, sequence, NULL, &answer);
    return answer ? OMQ_OK : outcome(status, "delete from", diag);
}

static enum omq_err load_mark(struct omq_cluster *c, struct omq_nats_mark *out, uint64_t *revision,
                              struct omq_diag *diag) {
    struct omq_buf stored = {0};
    enum omq_err err = load(c, MARK_KEY, &stored, revision, diag);
    if (!err)
        err = *revision ? omq_nats_mark_read(out, omq_buf_view(&stored), diag) : OMQ_ERR_NOT_FOUND;
    omq_buf_free(&stored);
    return err;
}

enum omq_err omq_cluster_mark(struct omq_cluster *c, struct omq_nats_mark *out,
                              struct omq_diag *diag) {
    uint64_t revision;
    return load_mark(c, out, &revision, diag);
}

enum omq_err omq_cluster_set_mark(struct omq_cluster *c, const struct omq_nats_mark *mark,
                                  struct omq_diag *diag) {
    jsOptions purge = {.Stream.Purge.Sequence = mark->sequence};
    struct omq_nats_mark stored;
    struct omq_buf value = {0};
    uint64_t revision;
    enum omq_err err = load_mark(c, &stored, &revision, diag);
    if (err != OMQ_ERR_NOT_FOUND &&
        (err || stored.log != mark->log || stored.trimmed >= mark->trimmed))
        return err;
    omq_nats_mark_write(&value, mark);
    err = replace(c, MARK_KEY, omq_buf_view(&value), &revision, diag);
    omq_buf_free(&value);
    /* A purge up to sequence 1 would be a purge of everything. */
    if (err || mark->sequence == 1)
        return err;
    return outcome(js_PurgeStream(c->js, c->name, &purge, NULL), "trim the log in", diag);
}
