/* The book of members, and an invite's hints. */
#include "proxy/network/book.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_book book;
    struct omq_buf hints = {0};
    bool usable = omq_book_parse(&book, OMQ_BYTES(data, size)) == OMQ_OK ||
                  omq_book_take_hints(&book, OMQ_BYTES(data, size), NULL) == OMQ_OK;
    if (usable && omq_book_give_hints(&book, &hints, OMQ_TRANSPORT_TCP, NULL))
        OMQ_ASSERT(omq_book_take_hints(&book, omq_buf_view(&hints), NULL) == OMQ_OK);
    omq_buf_free(&hints);
    omq_book_free(&book);
    return 0;
}
