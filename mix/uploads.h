/* uploads.h - what nodes and the directory agree on, beside an upload's bytes. */
#ifndef OMQ_MIX_UPLOADS_H
#define OMQ_MIX_UPLOADS_H

#include "base/time.h"

/* How far an upload's time may be from the directory's clock. */
#define OMQ_KEY_UPLOAD_MAX_SKEW (10 * OMQ_MINUTE)
/* Holds the serial number of the document that the node has. */
#define OMQ_KEY_UPLOAD_SERIAL_HEADER "Omq-Serial"

#endif
