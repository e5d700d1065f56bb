/* Rows name the normative statements of MQTT 5, or of 3.1.1 where the version is 4. */
#include "base/text.h"
#include "mqtt/packet.h"
#include "tests/support/unit.h"

#define FINE OMQ_MQTT_SUCCESS
#define MALFORMED OMQ_MQTT_MALFORMED
#define PROTOCOL OMQ_MQTT_PROTOCOL_ERROR
#define MQTT "00044d515454"

static const struct {
    const char *name;
    size_t version;
    const char *first, *body;
    enum omq_mqtt_reason want;
} cases[] = {
    {"plain CONNECT", 4, "10", MQTT "040200000000", FINE},
    {"3.1 CONNECT", 4, "10", "00064d514973647003020000000161", FINE},
    {"a bridge's CONNECT", 4, "10", MQTT "840200000000", FINE},
    {"MQTT-3.1.2-1 protocol name", 4, "10", "00044d515458040200000000", MALFORMED},
    {"MQTT-3.1.2-2 protocol level", 4, "10", MQTT "060200000000", OMQ_MQTT_BAD_VERSION},
    {"MQTT-3.1.2-3 reserved flag", 4, "10", MQTT "040300000000", MALFORMED},
    {"MQTT-3.1.2-9 will flag, no will", 5, "10", MQTT "05060000000000", MALFORMED},
    {"MQTT-3.1.2-11 will QoS, no will", 5, "10", MQTT "050a0000000000", MALFORMED},
    {"MQTT-3.1.2-12 will QoS 3", 5, "10", MQTT "051e0000000000000001740000", MALFORMED},
    {"MQTT-3.1.2-13 will retain, no will", 5, "10", MQTT "05220000000000", MALFORMED},
    {"MQTT-3.1.2-16 user without its flag", 5, "10", MQTT "05020000000000000175", MALFORMED},
    {"MQTT-3.1.2-17 flag without its user", 5, "10", MQTT "05820000000000", MALFORMED},
    {"MQTT-3.1.2-22 password alone", 4, "10", MQTT "044200000000000170", MALFORMED},
    {"password alone, in 5", 5, "10", MQTT "05420000000000000170", FINE},
    {"Receive Maximum 0", 5, "10", MQTT "05020000032100000000", PROTOCOL},
    {"Maximum Packet Size 0", 5, "10", MQTT "050200000527000000000000", PROTOCOL},
    {"authentication data alone", 5, "10", MQTT "05020000031600000000", PROTOCOL},
    {"MQTT-1.5.4-1 surrogate", 5, "30", "0003eda08000", MALFORMED},
    {"MQTT-1.5.4-2 U+0000", 5, "30", "0002610000", MALFORMED},
    {"MQTT-1.5.4-3 U+FEFF", 5, "30", "0003efbbbf00", FINE},
    {"MQTT-1.5.5-1 padded length", 5, "30", "0001748000", MALFORMED},
    {"MQTT-1.5.7-1 pair not UTF-8", 5, "30", "00017407260001610001ff", MALFORMED},
    {"MQTT-2.1.3-1 reserved flags", 5, "c1", "", MALFORMED},
    {"MQTT-2.2.1-3 packet id 0", 5, "32", "000174000000", PROTOCOL},
    {"MQTT-2.2.2-1 no property length", 5, "30", "000174", MALFORMED},
    {"MQTT-3.3.1-2 DUP at QoS 0", 5, "38", "00017400", MALFORMED},
    {"MQTT-3.3.1-4 QoS 3", 5, "36", "000174000100", MALFORMED},
    {"MQTT-3.3.4-6 subscription id", 5, "30", "000174020b01", PROTOCOL},
    {"repeated property", 5, "30", "0001740401000100", PROTOCOL},
    {"payload format 2", 5, "30", "000174020102", PROTOCOL},
    {"misplaced property", 5, "30", "000174021701", MALFORMED},
    {"unknown property", 5, "30", "000174027f01", MALFORMED},
    {"short PUBACK", 5, "40", "0001", FINE},
    {"PUBACK with a reason", 5, "40", "000180", FINE},
    {"PUBACK with a reason, in 3.1.1", 4, "40", "000180", MALFORMED},
    {"MQTT-3.6.1-1 PUBREL flags", 5, "60", "0001", MALFORMED},
    {"3.1 repeats PUBREL with DUP", 3, "6a", "0001", FINE},
    {"MQTT-3.8.1-1 SUBSCRIBE flags", 5, "80", "00010000017400", MALFORMED},
    {"MQTT-3.8.3-2 no filter", 5, "82", "000100", PROTOCOL},
    {"MQTT-3.8.3-5 reserved options", 5, "82", "00010000017440", MALFORMED},
    {"MQTT-3-8.3-4 options in 3.1.1", 4, "82", "000100017404", MALFORMED},
    {"subscription QoS 3", 5, "82", "00010000017403", PROTOCOL},
    {"retain handling 3", 5, "82", "00010000017430", PROTOCOL},
    {"subscription id 0", 5, "82", "0001020b0000017400", PROTOCOL},
    {"filter cut short", 5, "82", "000100000574", MALFORMED},
    {"MQTT-3.10.1-1 UNSUBSCRIBE flags", 5, "a0", "000100000174", MALFORMED},
    {"MQTT-3.10.3-2 no filter", 5, "a2", "000100", PROTOCOL},
    {"PINGREQ with a body", 5, "c0", "00", MALFORMED},
    {"MQTT-3.14.1-1 DISCONNECT flags", 5, "e1", "", MALFORMED},
    {"MQTT-4.12.0-7 AUTH with no method", 5, "f0", "", PROTOCOL},
    {"a server's packet", 5, "d0", "", PROTOCOL},
    {"type 0", 5, "00", "", MALFORMED},
};

static void packets_are_held_to_the_specification(void **state) {
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf wire = {0};
        struct omq_mqtt_packet packet;
        struct omq_bytes body = omq_bytes_of(cases[i].body);
        assert_true(omq_text_from_hex(&wire, omq_bytes_of(cases[i].first)));
        omq_mqtt_put_varint(&wire, body.len / 2);
        assert_true(omq_text_from_hex(&wire, body));
        enum omq_mqtt_reason got =
            omq_mqtt_parse(&packet, omq_buf_view(&wire), (enum omq_mqtt_version)cases[i].version);
        if (got != cases[i].want)
            fail_msg("%s: got %#x, want %#x", cases[i].name, got, cases[i].want);
        omq_buf_free(&wire);
    }
}

static void lengths_are_measured_at_every_boundary(void **state) {
    static const size_t lengths[] = {0, 127, 128, 16383, 16384, 2097151, 2097152, 268435455};
    size_t len;
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(lengths); i++) {
        struct omq_buf header = {0};
        omq_mqtt_put_header(&header, OMQ_MQTT_PUBLISH, 0, lengths[i]);
        assert_int_equal(header.len, 2 + i / 2);
        assert_int_equal(omq_mqtt_varint_len(lengths[i]), 1 + i / 2);
        assert_int_equal(omq_mqtt_measure(OMQ_BYTES(header.data, header.len - 1), &len),
                         OMQ_ERR_NOT_FOUND);
        assert_ok(omq_mqtt_measure(omq_buf_view(&header), &len));
        assert_int_equal(len, header.len + lengths[i]);
        omq_buf_free(&header);
    }
    assert_int_equal(omq_mqtt_measure(omq_bytes_of("\x30\xff\xff\xff\xff"), &len),
                     OMQ_ERR_MALFORMED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_are_held_to_the_specification),
        cmocka_unit_test(lengths_are_measured_at_every_boundary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
