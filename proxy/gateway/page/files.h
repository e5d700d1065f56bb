/* files.h - the page's HTML, style, script and icon, which the build embeds. */
#pragma once

#include "base/mem.h"

struct omq_page_file {
    const char *name;
    struct omq_bytes content;
};

/* Ends with a NULL name. */
extern const struct omq_page_file omq_page_files[];
