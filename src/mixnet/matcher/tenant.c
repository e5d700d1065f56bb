#include "mixnet/matcher/tenant.h"

struct omq_tenant *omq_tenant_find(const struct omq_tenants *all, const uint8_t *id) {
    struct omq_tenant *tenant;
    HASH_FIND(hh, all->table, id, OMQ_ID_LEN, tenant);
    return tenant;
}

struct omq_tenant *omq_tenant_get(struct omq_tenants *all, const uint8_t *id) {
    struct omq_tenant *tenant = omq_tenant_find(all, id);
    if (tenant)
        return tenant;
    tenant = omq_alloc(1, sizeof *tenant);
    memcpy(tenant->id, id, OMQ_ID_LEN);
    tenant->all = all;
    HASH_ADD(hh, all->table, id, OMQ_ID_LEN, tenant);
    return tenant;
}

void omq_tenant_release(struct omq_tenant *tenant) {
    if (tenant->used.young || tenant->used.soft || tenant->records.len || tenant->retained.len)
        return;
    HASH_DEL(tenant->all->table, tenant);
    omq_deque_free(&tenant->records);
    omq_deque_free(&tenant->retained);
    omq_value_index_free(tenant->values);
    free(tenant);
}

static uint64_t part_of_total(uint64_t used) {
    return used > 0 ? used + OMQ_TENANT_SIZE : 0;
}

static void add(uint64_t *used, uint64_t *total, uint64_t amount) {
    *total += part_of_total(*used + amount) - part_of_total(*used);
    *used += amount;
}

void omq_tenant_take(struct omq_tenant *tenant, struct omq_usage usage) {
    add(&tenant->used.young, &tenant->all->used.young, usage.young);
    add(&tenant->used.retained, &tenant->all->used.retained, usage.retained);
    add(&tenant->used.soft, &tenant->all->used.soft, usage.soft);
}

void omq_tenant_give(struct omq_tenant *tenant, struct omq_usage usage) {
    omq_tenant_take(tenant, (struct omq_usage){-usage.young, -usage.retained, -usage.soft});
}

void omq_tenant_resize(struct omq_tenant *tenant, size_t *charged, size_t size) {
    omq_tenant_take(tenant, (struct omq_usage){.soft = (uint64_t)size - *charged});
    *charged = size;
}

bool omq_tenant_may_log(const struct omq_tenant *tenant) {
    const struct omq_tenants *all = tenant->all;
    return tenant->used.young < all->limits.space_log && all->used.young < all->limits.log_size;
}

bool omq_tenant_may_retain(const struct omq_tenant *tenant, size_t size, bool doubled) {
    const struct omq_tenants *all = tenant->all;
    return (tenant->used.retained + size) / (doubled ? 2 : 1) <= all->limits.space_retained &&
           all->used.retained + size <= all->limits.retained_size;
}

bool omq_tenant_may_keep(const struct omq_tenant *tenant, enum omq_need need) {
    const struct omq_tenants *all = tenant->all;
    return tenant->used.soft < all->limits.space_soft / need &&
           all->used.soft < all->limits.soft_size / need;
}
