/* mix.h - the driver of mix mode: a mix client, its link to the entry mix, and the directory.
 *
 * Its status adds, to what every driver gives:
 *   linked, answering, subscribed, warming_up, clock_wrong      booleans
 *   clock_offset_ms, round_trip_ms, lag, replies, late, lost, failovers, gaps, not_stored
 *   anonymity_bound, while linked: the entry mix's gateways, rounded up to a power of two
 * and, once it has a directory:
 *   rate, delay_ms, packet, max_event, cascade, cascades, operators (distinct, of its three mixes)
 *   directory: {serial, hash}
 *   path: [{role, operator, address}], from the entry mix to the matcher */
#pragma once

#include "directory/address.h"
#include "proxy/network/driver.h"

/* The file, in a space's directory, that keeps the network's directory document. */
#define OMQ_MIX_DIRECTORY_FILE "directory"

/* Copies the address. */
struct omq_driver omq_mix_driver_start(const struct omq_driver_config *config,
                                       const struct omq_address *address);
