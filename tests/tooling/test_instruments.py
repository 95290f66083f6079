# SPDX-License-Identifier: GPL-2.0
"""The benchmark's arithmetic, on samples whose answer is known."""

import pytest

from bench import contention, own_cost
from bench.results import LEAST_PAIRS, Table
from bench.sampling import Sample


def test_paired_ratios_cancel_the_machines_mood_and_show_what_is_left():
    table = Table("", paired=True)
    for turn in range(LEAST_PAIRS):
        mood = 100 * (1 + turn)
        table.add("row", "ibtrs", mood * 1.5 * (1.1 if turn % 2 else 1 / 1.1))
        table.add("row", "nvme", mood)
        table.add("row", "rnbd", mood / 2)
    assert (table.best_peer("row"), table.ratio("row")) == ("nvme", pytest.approx(1.5))
    assert "1.50 ±4.2%" in table.as_text()


@pytest.mark.parametrize("owner, thread, stack", [
    ("device", "", ["memcpy", "rxe_post_send [rdma_rxe]", "ibnbd_queue_rq [ibnbd_client]"]),
    ("device", "kworker/u4:1-rxe_wq", ["schedule", "worker_thread"]),
    ("client", "kworker/u4:1-rxe_wq", ["nvme_rdma_recv_done [nvme_rdma]", "do_task [rdma_rxe]"]),
    ("client", "", [""]),
    ("server", "kworker/0:1H", ["schedule", "worker_thread"]),
    ("server", "", ["send_frame [ibtrs_core]", "ibtrs_srv_native_welcome [ibtrs_server]"]),
    ("either", "kworker/u4:1", ["queue_work_on", "rxe_cq_post [rdma_rxe]"]),
    ("either", "", ["send_frame [ibtrs_core]", "irq_poll_softirq", "put_request [ibtrs_client]"])])
def test_a_sample_belongs_to_its_innermost_owner(owner, thread, stack):
    assert own_cost.owner_of(Sample(thread, stack)) == owner


def test_a_line_is_shared_only_if_both_submitters_have_different_cpus_write_it():
    write = contention.Write
    one = [write(1, 3, "both"), write(2, 3, "private"), write(2, 5, "private"), write(4, 0, "home")]
    other = [write(1, 12, "both"), write(3, 12, "private"), write(4, 0, "home")]
    assert contention.shared_writes(one, other) == {"both": 2}
