// SPDX-License-Identifier: GPL-2.0
/* For a protocol whose paths must connect one at a time. The lock goes round them fairly. */
#include "link.h"
#include "path.h"

/* If it returns false, the path is kicked once it has the lock. */
bool ibtrs_clt_lock_connect(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;
	bool may_connect;

	if (!session->protocol->serialises_connects)
		return true;
	spin_lock_bh(&session->lock);
	if (!session->connecting)
		session->connecting = path;
	may_connect = session->connecting == path;
	path->waits_to_connect = !may_connect;
	spin_unlock_bh(&session->lock);
	return may_connect;
}

static struct ibtrs_clt_path *next_in_line(const struct ibtrs_clt_path *path)
{
	unsigned int i;

	for (i = 1; i < IBTRS_MAX_PATHS; i++) {
		struct ibtrs_clt_path *next;

		next = path->session->paths[(path->index + i) % IBTRS_MAX_PATHS];
		if (next && next->waits_to_connect)
			return next;
	}
	return NULL;
}

/* The path neither connects nor wants to. */
void ibtrs_clt_unlock_connect(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;

	spin_lock_bh(&session->lock);
	path->waits_to_connect = false;
	if (session->connecting == path) {
		session->connecting = next_in_line(path);
		if (session->connecting)
			ibtrs_clt_path_kick(session->connecting);
	}
	spin_unlock_bh(&session->lock);
}
