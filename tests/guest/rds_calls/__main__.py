# SPDX-License-Identifier: GPL-2.0
"""Makes one table of AF_RDS calls, and prints `scenario: row <tab> route <tab> result` for each.

It knows no expected result, and runs on whichever module holds the family. It needs both ends of a
link in one guest.

Usage: python3 -m tests.guest.rds_calls NEAR FAR STALL_S [SCENARIO...]
NEAR and FAR are the link's ends, each as INTERFACE,IPV4,IPV6. STALL_S is how long to wait in the
few rows where in-tree RDS never answers.
"""

import sys

from . import addresses, datagrams, disruptions, flow, info, memory, options, table

near, far = (table.End(*word.split(",")) for word in sys.argv[1:3])
table.run([addresses, options, datagrams, info, flow, memory, disruptions], near, far,
          float(sys.argv[3]), sys.argv[4:])
