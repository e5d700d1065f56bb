"""What a schema saves: the matcher filters blind, and the subscriber gets the same events."""
import json
import random

from harness import wait_until
from members import Member

EVENTS = 3000
SCHEMA = "[attribute price]\nmin = 0\nmax = 10000\nstep = 0.01\n"


def test_a_schema_cuts_a_one_percent_subscription_twentyfold(testnet, tmp_path):
    net = testnet(settings={"network.delay": "1ms", "network.packet": "32KiB"})
    (tmp_path / "schema").write_text(SCHEMA)
    prices = [n * 10000 / EVENTS for n in range(EVENTS)]
    random.Random(1).shuffle(prices)
    events = [json.dumps({"price": price, "note": "x" * 80}).encode() for price in prices + [9999]]
    wanted = [event for event in events if json.loads(event)["price"] >= 9900]
    assert len(wanted) == EVENTS // 100 + 1

    cost = {}
    for alias, options in (("plain", []), ("declared", ["--schema", tmp_path / "schema"])):
        with Member(net, 1, alias) as publisher, Member(net, 2, alias) as subscriber:
            publisher.run("space new", "--network", net.address, *options)
            subscriber.join(publisher.run("space invite").stdout)
            client = subscriber.connect().subscribe("$where/price >= 9900/stock/#")
            wait_until(lambda: subscriber.status["network"]["subscribed"])
            publisher.connect().publish_many("stock/acme", events)
            assert client.payloads(len(wanted)) == wanted
            cost[alias] = subscriber.status["received_bytes"]
    print(f"bytes delivered: {cost}, a ratio of {cost['plain'] / cost['declared']:.1f}")
    assert cost["plain"] >= 20 * cost["declared"]
