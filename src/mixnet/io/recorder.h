/* recorder.h - writes a party's observations to its trace, for onionmq-lab analyze.
 *
 * A trace undoes a mix, so it takes two consents, and no config key gives either. The party's own
 * directory must hold a file called "trace", and the network's signed directory must declare a test
 * network, by giving every node an operator whose name starts with "test-". */
#pragma once

#include "directory/directory.h"
#include "mixnet/trace/observation.h"

#define OMQ_TEST_OPERATOR "test-"

struct omq_recorder;

/* NULL unless `dir` has the file. The other functions accept NULL. */
struct omq_recorder *omq_recorder_new(const char *dir);
void omq_recorder_free(struct omq_recorder *recorder);

/* Starts or stops recording, as the directory allows. */
void omq_recorder_follow(struct omq_recorder *recorder, const struct omq_directory *directory);
/* An observation with no time is given the present. */
struct omq_observer omq_recorder_observer(struct omq_recorder *recorder);
