/* SPDX-License-Identifier: GPL-2.0 */
/* On the server a path lives exactly as long as one link. The client makes the next one. */
#ifndef IBTRS_SERVER_PATH_H
#define IBTRS_SERVER_PATH_H

#include "session.h"
#include "transport/common/conn.h"

struct ibtrs_srv_extension;
struct ibtrs_srv_slot;

/* What a wire protocol provides. */
struct ibtrs_srv_protocol {
	const char *name;
	enum ibtrs_protocol id;
	u16 magic;
	unsigned int longest_lease_s;
	bool has_messages;
	size_t chunk_size;			/* of the pages that each slot keeps for life */
	/* What a connection sets aside, roughly. */
	size_t (*conn_bytes)(void);
	/* Under the listener's mutex, and otherwise as &struct ibtrs_acceptor has it. */
	int (*requested)(struct ibtrs_srv_listener *listener, struct ibtrs_conn_request *request);
	void (*welcome)(struct ibtrs_srv_path *path, enum ibtrs_verdict verdict);
	/* Fetch the slot's data or send its reply, as its state says. Under the slot's lock. */
	void (*take)(struct ibtrs_conn *conn, struct ibtrs_srv_slot *slot);
	/* Optional. Have @conn give up slots for which ibtrs_srv_slot_is_recalled(). Likewise. */
	void (*recall)(struct ibtrs_conn *conn);
	/* Free what is the protocol's own, but not the connection itself. */
	void (*release_conn)(struct ibtrs_conn *conn);
	/* Optional. The session has no path and no request any more. */
	void (*release_session)(struct ibtrs_srv_session *session);
};

struct ibtrs_srv_path {
	struct rcu_head rcu;
	struct ibtrs_link link;
	struct kobject kobj;
	struct ibtrs_srv_listener *listener;
	const struct ibtrs_srv_protocol *protocol;
	struct ibtrs_connect connect;		/* as connection 0 presented it */
	u8 session_id[IBTRS_ID_SIZE];		/* these two as its handshake did, if it has one */
	struct ibtrs_security security;
	struct ibtrs_route route;
	char name[IBTRS_PATH_NAME_SIZE];

	struct work_struct admission;		/* queued once, by the client's greeting */
	struct work_struct end;			/* queued once, by the link's failure */
	struct work_struct extension_end;	/* queued once for each extension, likewise */
	struct ibtrs_hello hello;		/* as granted, once it is admitted */
	char refusal[IBTRS_SRV_WHY_SIZE];	/* the service's words, if it is not */
	struct ibtrs_srv_charge charge;

	/* Under listener->mutex. */
	struct list_head listener_entry;
	struct ibtrs_srv_session *session;
	unsigned int nr_expected;		/* connections; 0 while no further one may come */
	bool admitted;				/* also read by the polls */

	/* Under session->lock. */
	struct list_head session_entry;
	struct ibtrs_srv_extension *extension;	/* changes under both */
	bool ready;				/* the client uses it */
	bool on_standby;			/* but only if no other works */
};

extern const struct ibtrs_srv_protocol ibtrs_srv_native;
extern const struct ibtrs_srv_protocol ibtrs_srv_rtrs;

static inline struct ibtrs_srv_path *ibtrs_srv_path_of(const struct ibtrs_conn *conn)
{
	return conn->link->owner;
}

/* The session whose requests the path may carry, or NULL. */
static inline struct ibtrs_srv_session *ibtrs_srv_served_by(const struct ibtrs_srv_path *path)
{
	/* Pairs with the end of the admission. */
	return smp_load_acquire(&path->admitted) ? path->session : NULL;
}

/* path.c */
bool ibtrs_srv_path_is_last(struct ibtrs_link *link);
enum ibtrs_verdict ibtrs_srv_link_for(struct ibtrs_srv_listener *listener,
				      const struct ibtrs_srv_protocol *protocol,
				      const struct ibtrs_conn_request *request,
				      const struct ibtrs_connect *connect,
				      struct ibtrs_link **link);
int ibtrs_srv_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *request);
void ibtrs_srv_path_ready(struct ibtrs_srv_path *path, const struct ibtrs_timers *timers);
void ibtrs_srv_path_report(struct ibtrs_srv_path *path, const struct ibtrs_report *report);
void ibtrs_srv_path_release(struct kobject *kobj);

/* extension.c */
enum ibtrs_verdict ibtrs_srv_extend(struct ibtrs_srv_path *path, unsigned int index,
				    struct ibtrs_link **link);
unsigned int ibtrs_srv_extension_outstanding(struct ibtrs_srv_path *path);
void ibtrs_srv_cut_extension(struct ibtrs_srv_path *path);
void ibtrs_srv_end_extension(struct ibtrs_srv_path *path);
void ibtrs_srv_extension_end_work(struct work_struct *work);

/* membership.c */
struct ibtrs_srv_session *ibtrs_srv_find_session(struct ibtrs_srv_listener *listener, const u8 *id);
void ibtrs_srv_admit(struct work_struct *work);
void ibtrs_srv_leave(struct ibtrs_srv_path *path);
void ibtrs_srv_route_messages(struct ibtrs_srv_session *session);

#endif
