/* report.h - the JSON that status reports are made of, and its form for people. */
#pragma once

#include <jansson.h>

#include "directory/directory.h"
#include "net/json.h"

#define OMQ_REPORT_FORMAT 1

/* The serial number, hash, epoch and pace of a document, or null for NULL. */
json_t *omq_report_directory(const struct omq_directory *directory, omq_time now);

/* Prints an object on standard output, as JSON or as indented "key: value" lines. */
void omq_report_print(json_t *object, bool as_json);
