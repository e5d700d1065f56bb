/* files.h - the page's HTML, style, script and icon, which the build embeds. */
#ifndef OMQ_PROXY_GATEWAY_PAGE_FILES_H
#define OMQ_PROXY_GATEWAY_PAGE_FILES_H

#include "base/mem.h"

struct omq_page_file {
    const char *name;
    struct omq_bytes content;
};

/* Ends with a NULL name. */
extern const struct omq_page_file omq_page_files[];

#endif
