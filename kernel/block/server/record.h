/* SPDX-License-Identifier: GPL-2.0 */
/* An export's record: the file in which its ownership outlives the server. */
#ifndef IBNBD_RECORD_H
#define IBNBD_RECORD_H

#include <linux/workqueue.h>

#include "wire/ownership.h"

struct ibnbd_export;

enum ibnbd_record_state {
	IBNBD_RECORD_NONE,
	IBNBD_RECORD_INTACT,
	IBNBD_RECORD_DAMAGED,		/* it was found so, and what it held is lost */
	IBNBD_RECORD_UNWRITABLE,
};

struct ibnbd_record {
	char *path;			/* NULL if the export has none */
	struct file *file;
	struct work_struct writer;
	unsigned int next_slot;		/* the writer's own */

	/* Under ibnbd_srv_mutex. The last two are sequences of the export's ownership. */
	bool was_damaged;
	int error;			/* of the last write */
	u64 tried;
	u64 saved;
};

int ibnbd_record_open(struct ibnbd_export *export);
void ibnbd_record_close(struct ibnbd_export *export);

/* Under ibnbd_srv_mutex. */
enum ibnbd_record_state ibnbd_record_state(const struct ibnbd_record *record);
bool ibnbd_record_same_file(const struct ibnbd_record *a, const struct ibnbd_record *b);
void ibnbd_record_note_change(struct ibnbd_export *export);
int ibnbd_record_wait(struct ibnbd_export *export);

#endif
