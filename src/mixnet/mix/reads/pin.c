#include "mixnet/mix/reads/pin.h"

bool omq_pin_admits(struct omq_pin *pin, const struct omq_page_view *view) {
    if (pin->serial == 0) {
        pin->serial = view->bulletin.serial;
        pin->commits = view->commits;
        memcpy(pin->bulletin, view->bytes, OMQ_BULLETIN_LEN);
    }
    return pin->commits == view->commits &&
           memcmp(pin->bulletin, view->bytes, OMQ_BULLETIN_LEN) == 0;
}
