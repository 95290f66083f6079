/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The block server: exports, and the opens that sessions have on them.
 *
 * One mutex guards them all. It is never held across I/O or the removal of a sysfs file, and the
 * data path does not take it.
 */
#ifndef IBNBD_EXPORT_H
#define IBNBD_EXPORT_H

#include <linux/kobject.h>
#include <linux/percpu-refcount.h>
#include <linux/xarray.h>

#include <ibtrs/allow.h>
#include <ibtrs/server.h>
#include <ibtrs/text.h>

#include "compat/block.h"
#include "wire/block.h"

struct ibnbd_export {
	struct kobject kobj;
	char name[IBTRS_NAME_SIZE];
	char *device;
	struct ibtrs_bdev disk;
	bool writable;
	bool shared;
	bool rtrs;
	const char *wwid_source;
	struct ibnbd_identity identity;
	u64 instance;			/* tells it from an earlier export of its name */

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	bool removed;
	struct ibtrs_allow *allow;
	struct list_head opens;
	u64 generation;			/* how often its writer has changed */
	u64 sole_writer;		/* who alone has written since that change, or 0 */
};

/* A session's private area. */
struct ibnbd_peer {
	struct ibtrs_srv_session *session;
	struct xarray opens;		/* by handle; read under RCU */
	u64 rnbd_writer;		/* the token of a client that brings none */

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	unsigned int nr_opens;
	unsigned int nr_sources;
	union ibtrs_addr sources[IBTRS_MAX_PATHS];	/* of the paths last admitted */
};

struct ibnbd_srv_open {
	struct percpu_ref io;
	struct ibnbd_export *export;
	u64 handle;
	u64 writer;			/* the client device's token, or 0 for a reader */
	bool no_flushes;
	bool by_device;			/* an RNBD client named the device, not the export */
	struct work_struct drained;

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	struct ibnbd_peer *peer;	/* NULL once revoked. It stays listed until its I/O ends. */
};

extern struct mutex ibnbd_srv_mutex;
extern struct workqueue_struct *ibnbd_srv_wq;
extern struct kset *ibnbd_srv_kset;

static inline enum ibtrs_dir ibnbd_direction_of(u16 op)
{
	return op == IBNBD_OP_READ ? IBTRS_READ : IBTRS_WRITE;
}

/* export.c */
int ibnbd_exports_init(void);
void ibnbd_exports_exit(void);
struct ibnbd_export *ibnbd_export_new(void);
void ibnbd_export_release(struct kobject *kobj);
int ibnbd_export_add(struct ibnbd_export *export);
int ibnbd_export_claim(struct ibnbd_export *export, bool force);
void ibnbd_export_remove(struct ibnbd_export *export);
struct ibnbd_export *ibnbd_export_find(const char *name);
struct ibnbd_export *ibnbd_export_after(struct ibnbd_export *export);
bool ibnbd_medium_changed(const struct ibnbd_export *export);
bool ibnbd_exports_settle(long timeout);
void ibnbd_export_describe(const struct ibnbd_export *export, struct ibnbd_info *info);

/* export_sysfs.c */
extern const struct kobj_type ibnbd_export_type;
int ibnbd_srv_sysfs_init(void);
void ibnbd_srv_sysfs_stop(void);
void ibnbd_srv_sysfs_exit(void);

/* open.c */
int ibnbd_srv_check_access(struct ibnbd_peer *peer, const struct ibnbd_export *export);
int ibnbd_srv_open_export(struct ibnbd_peer *peer, struct ibnbd_export *export,
			  const struct ibnbd_head *head, const struct ibnbd_open *wish);
int ibnbd_srv_query(struct ibnbd_peer *peer, const struct ibnbd_head *head,
		    const struct ibnbd_open *wish, struct ibnbd_info *info);
void ibnbd_srv_close_handle(struct ibnbd_peer *peer, u64 handle);
int ibnbd_srv_peer_begin(struct ibtrs_srv_session *session);
void ibnbd_srv_peer_end(struct ibtrs_srv_session *session);
bool ibnbd_srv_admit(struct ibtrs_srv_session *session, const union ibtrs_addr *src);
void ibnbd_srv_revoke_all(struct ibnbd_export *export);
bool ibnbd_allows(const union ibtrs_addr *src, const void *export);
void ibnbd_srv_enforce_allow(struct ibnbd_export *export);
int ibnbd_srv_announce_size(struct ibnbd_export *export);
bool ibnbd_srv_wait_drained(struct ibnbd_export *export, long timeout);
void ibnbd_srv_shut_down(void);

/* serve.c */
int ibnbd_srv_serve_init(void);
void ibnbd_srv_serve_exit(void);
void ibnbd_srv_serve(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch);
void ibnbd_srv_serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			const struct ibnbd_head *head, const struct ibnbd_range *range);

/* rnbd_serve.c */
int ibnbd_srv_admit_rtrs(const union ibtrs_addr *src);
void ibnbd_srv_serve_rnbd(struct ibnbd_peer *peer, struct ibtrs_srv_request *request);

#endif
