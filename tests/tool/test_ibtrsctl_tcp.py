# SPDX-License-Identifier: GPL-2.0
"""TCP, as an operator uses it."""

import json

from lab import ibnbd
from support import blockio


def test_a_mixed_session_is_found_shown_tuned_and_saved(lab, ctl, backing, rng):
    first, second = (link.server.ipv4 for link in lab.links)
    ctl(f"export add vol0 {backing} --allow any --tcp --tcp-port 2000")
    assert ctl(f"discover tcp:{first} --tcp-port 2000")["exports"][0]["tcp"]
    ctl.text(f"map store vol0 --path {first} --tcp-port 2000 --all-paths")
    paths = {path["name"]: path["priority"] for path in ctl("path list store")["client_paths"]}
    # The client's own addresses are this one guest's too.
    assert paths == {f"{kind}:{end.ipv4}": priority for kind, priority in (("ip", 10), ("tcp", 20))
                     for link in lab.links for end in link.ends}
    status = ctl.text("status")
    assert status.count("in reserve") == 4 and "and TCP port 2000" in status

    ctl(f"path set store tcp:{second} --priority 5")
    ctl("rds allow any --carriers both")
    ctl("save /tmp/mixed.json")
    saved = lab.client.read("/tmp/mixed.json")
    assert json.loads(saved)["version"] == 2
    cut, = ctl("export set vol0 --no-tcp --dry-run")["cut_off"]
    assert cut["addresses"] and not cut["loses_export"]

    ctl("unmap store/vol0")
    lab.client.run("rmmod ibnbd_server ibtrs_rds")
    ctl("apply /tmp/mixed.json")
    assert ctl("apply /tmp/mixed.json --dry-run")["steps"] == []
    ctl("save /tmp/mixed.json")
    assert lab.client.run("cat /tmp/mixed.json; rm /tmp/mixed.json") == saved
    blockio.assert_works(ibnbd.Client(lab.client).disk("vol0", "store"), rng)
