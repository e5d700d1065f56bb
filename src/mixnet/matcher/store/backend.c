#include "mixnet/matcher/store/backend.h"

#include "mixnet/matcher/store/nats/nats.h"
#include "mixnet/matcher/store/sqlite.h"

#define FIELD(name) offsetof(struct omq_store_config, name)

const struct omq_config_key omq_store_keys[] = {
    {"store", OMQ_CONFIG_CHOICE, FIELD(kind), "sqlite",
     "where the log and the retained values are kept",
     .choices = (const char *const[]){"sqlite", "nats", NULL}},
    {"nats_url", OMQ_CONFIG_LIST, FIELD(nats_url), NULL,
     "a server of the NATS cluster, as nats://[USER:PASSWORD@]HOST:PORT or tls://...; may repeat"},
    {"nats_name", OMQ_CONFIG_TEXT, FIELD(nats_name), "onionmq",
     "the name of the stream and the bucket"},
    {"nats_replicas", OMQ_CONFIG_COUNT, FIELD(nats_replicas), "3",
     "how many servers hold a new stream and bucket", 1, 5},
    {"nats_credentials", OMQ_CONFIG_TEXT, FIELD(nats_credentials), NULL, "a NATS .creds file"},
    {"nats_ca", OMQ_CONFIG_TEXT, FIELD(nats_ca), NULL,
     "the PEM file of the authority that certifies the servers; setting it requires TLS"},
    {"nats_certificate", OMQ_CONFIG_TEXT, FIELD(nats_certificate), NULL,
     "the PEM file of this matcher's TLS certificate"},
    {"nats_key", OMQ_CONFIG_TEXT, FIELD(nats_key), NULL, "the PEM file of that certificate's key"},
    {0},
};

enum omq_err omq_store_open(struct omq_store_backend *out, const struct omq_store_options *options,
                            struct omq_diag *diag) {
    if (options->config->kind == OMQ_STORE_NATS)
        return omq_nats_store_open(out, options, diag);
    return omq_sqlite_store_open(out, options, diag);
}
