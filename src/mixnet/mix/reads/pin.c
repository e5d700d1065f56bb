#include "mixnet/mix/reads/pin.h"

bool omq_pin_admits(struct omq_pin *pin, const struct omq_page_view *view) {
    if (pin->serial == 0) {
        pin->serial = view->bulletin.serial;
        memcpy(pin->bulletin, view->bytes, OMQ_BULLETIN_LEN);
    }
    return memcmp(pin->bulletin, view->bytes, OMQ_BULLETIN_LEN) == 0;
}
