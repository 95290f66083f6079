// SPDX-License-Identifier: GPL-2.0
/* For a protocol whose paths must dial one at a time. The turn goes round, so none is starved. */
#include "link.h"
#include "path.h"

/* If it returns false, the path is poked when its turn has come. */
bool ibtrs_clt_take_turn(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;
	bool has_turn;

	if (!session->protocol->dials_in_turn)
		return true;
	spin_lock_bh(&session->lock);
	if (!session->dialling)
		session->dialling = path;
	has_turn = session->dialling == path;
	path->wants_turn = !has_turn;
	spin_unlock_bh(&session->lock);
	return has_turn;
}

static struct ibtrs_clt_path *next_in_line(const struct ibtrs_clt_path *path)
{
	unsigned int i;

	for (i = 1; i < IBTRS_MAX_PATHS; i++) {
		struct ibtrs_clt_path *next;

		next = path->session->paths[(path->index + i) % IBTRS_MAX_PATHS];
		if (next && next->wants_turn)
			return next;
	}
	return NULL;
}

/* The path neither dials nor wants to. */
void ibtrs_clt_pass_turn(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;

	spin_lock_bh(&session->lock);
	path->wants_turn = false;
	if (session->dialling == path) {
		session->dialling = next_in_line(path);
		if (session->dialling)
			ibtrs_clt_path_poke(session->dialling);
	}
	spin_unlock_bh(&session->lock);
}
