/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two devices that write to one sector of one export: handles, lease, takeover, draining, the
 * writer generation and the record. The export is exclusive, or shared with -DSHARED. The names
 * are those of open.c, writer.c, handle.c, resume.h and io.c. -DNO_<RULE> removes a rule.
 *
 * Within a session a write runs at most once, which slot.pml shows.
 *
 * Handles, instances and generations are only ever compared for equality. So a bit that says
 * "still the current one" stands for each copy, and faults can repeat without a bound.
 */
#include "check.pml"

#define NOBODY	2
#define me	_pid
#define other	(1 - _pid)

mtype = { two_writers, lands_late, heard_holder_ousted, lease_cut_short, loser_returns,
	  evicted_writes, draining_holder_ousted };
/* How device 1 stands to device 0 and to the export, or how a shared export is set up. */
mtype = { OTHER_HOST, FORCE, NEVER_TAKEN, SAME_HOST, REBOOTED, WITH_RECORD, WITHOUT_RECORD };
/* A session, as the server sees it. An EXPIRED one has outlasted its lease. */
mtype = { ALIVE, QUIET, ABSENT, EXPIRED, GONE };
mtype setup;

/* Where a write is. */
#define NONE		0
#define HELD		1
#define SENT		2
#define IN_DISK		3
#define DONE		4
#define STALE		5

/* How far the state work has come. */
#define OFFERED		1
#define RECORDING	2
#define GRANTED		3

typedef Device {
	mtype session = ALIVE;
	unsigned call : 2;
	unsigned write : 3;
	unsigned abandoned : 3;		/* a write that the device has given up */
	bit has_handle, ever_opened, failed, excused, writes_in_doubt;
	bit open;			/* the server has a handle for it */
	bit handle_live, call_live, write_live, abandoned_live;
	bit offer_current;
	/* The rest is for the properties alone. */
	bit displaced;			/* the other has written since this one was mapped */
	bit ousted;			/* the server has taken the export from it */
	bit abandoned_overtaken;	/* its later write has landed */
	bit has_run;			/* its write has landed, and is not acknowledged */
	bit overtaken			/* and the other's has landed on top of that */
};
Device dev[2];
#define D	dev[me]
#define O	dev[other]

typedef Ownership { byte sole_writer = NOBODY; bit has_generation, held, evicted };
Ownership ownership, record;
byte holder_peer = NOBODY;
bit held_until;				/* it lies ahead */

/* For the properties: who was last told that it holds the export, and has it let a lease pass? */
byte holder = NOBODY;
bit holder_away, eviction_returned;

#ifdef SHARED
#define shared	true
#else
#define shared	false
#endif
#define same_host	(setup == SAME_HOST || setup == REBOOTED)
#define operator_forces	(setup == FORCE && me == 1 && !D.ever_opened)
#ifdef NO_FORCE_ONCE
#define forces		(setup == FORCE && me == 1)
#else
#define forces		operator_forces
#endif
#define in_disk(d)	(dev[d].write == IN_DISK || dev[d].abandoned == IN_DISK)
#define draining(d)	((dev[d].write == IN_DISK && !dev[d].write_live) || \
			 (dev[d].abandoned == IN_DISK && !dev[d].abandoned_live))
#define is_saved	(record.sole_writer == ownership.sole_writer && \
			 record.has_generation == ownership.has_generation && \
			 record.held == ownership.held && record.evicted == ownership.evicted)
#ifdef NO_RECORD
#define has_record	false
#else
#define has_record	(setup != WITHOUT_RECORD)
#endif
#ifdef NO_RECORD_WAIT
#define may_confirm	true
#else
#define may_confirm	(is_saved || !has_record)
#endif
#ifdef NO_BAN
#define is_evicted	false
#else
#define is_evicted	(me == 0 && ownership.evicted)
#endif

/* -DSTRICT makes violations of the known gaps, which Documentation/model.md describes. */
#ifdef STRICT
#define GAP(name, here)	NEVER(name, here)
#else
#define GAP(name, here)	REACH(name, here)
#endif

inline copy(to, from) {
	to.sole_writer = from.sole_writer; to.has_generation = from.has_generation;
	to.held = from.held; to.evicted = from.evicted
}

/* Nobody holds a shared export, so there the lease would only multiply the states. */
inline start_lease(left) {
	held_until = !shared && left
}

inline close_open(d) {
	IF(dev[d].open && ownership.sole_writer == d) start_lease(dev[d].session != EXPIRED) FI;
	dev[d].open = 0;
	dev[d].handle_live = 0; dev[d].call_live = 0;
	dev[d].write_live = 0; dev[d].abandoned_live = 0
}

inline raise_generation() {
	ownership.has_generation = 1;
#ifndef NO_OPEN_GENERATION
	dev[0].offer_current = 0; dev[1].offer_current = 0
#endif
}

inline depose() {
	raise_generation();
	ownership.sole_writer = NOBODY;
	ownership.held = 0
}

inline end_write() {
	D.write = NONE; D.write_live = 0; D.has_run = 0; D.overtaken = 0
}

inline lose_handle() {
	D.has_handle = 0; D.handle_live = 0
}

/* ibnbd_abort_io(). What has been sent may still run. */
inline abort_io() {
	IF(D.write == SENT || D.write == IN_DISK)
		D.abandoned = D.write;
		D.abandoned_live = D.write_live
	FI;
	end_write();
	D.writes_in_doubt = 0;
#ifndef NO_DROP_HANDLE
	lose_handle()
#endif
}
/* The model has room for one abandoned write of each device. */
#define can_abort	(!D.abandoned || (D.write != SENT && D.write != IN_DISK))

#define OK	0
#define EAGAIN	1
#define EBUSY	2

inline wait_for_lease(left) {
	if
#ifndef NO_NEVER_TAKEN
	:: setup == NEVER_TAKEN -> err = EBUSY
#endif
	:: else -> IF(left) SAY("reached waits_for_lease"); err = EAGAIN FI
	fi
}

inline challenge() {
	if
	:: forces -> skip
#ifndef NO_HEARD_HOLDER
	:: !forces && O.session == ALIVE -> err = EBUSY
#endif
	:: else ->
		IF(same_host)
			IF(setup != REBOOTED && O.session != ABSENT && O.session != EXPIRED)
				err = EAGAIN
			FI
		ELSE
#ifdef NO_SESSION_LEASE
			wait_for_lease(false)
#else
			wait_for_lease(O.session != EXPIRED)
#endif
		END
	fi
}

inline note_takeover() {
	IF(holder == other)
		NEVER(heard_holder_ousted, !operator_forces && O.open && O.session == ALIVE);
		NEVER(lease_cut_short, !operator_forces && !same_host &&
				       (!holder_away || setup == NEVER_TAKEN));
		GAP(draining_holder_ousted, same_host && holder_peer == other && !O.open &&
					    O.session == ALIVE);
		REACH(takeover_by_force, operator_forces && O.session == ALIVE);
		REACH(takeover_after_lease, setup == OTHER_HOST && O.open);
		REACH(takeover_from_record, setup == OTHER_HOST && !O.open);
		REACH(takeover_by_same_host, setup == SAME_HOST && O.session == ABSENT);
		REACH(takeover_after_reboot, setup == REBOOTED && O.session == QUIET);
		holder = NOBODY; holder_away = 0
	FI
}

inline make_way() {
	IF(O.open)
		challenge();
		IF(!err)
			printf("server: takes the export from device %d\n", other);
			note_takeover();
			O.ousted = 1;
#ifndef NO_REVOKE_RIVAL
			close_open(other);
#endif
#ifndef NO_DEPOSE
			depose()
#endif
		FI
	FI;
#ifndef NO_RECORD_LEASE
	/* challenge_record() */
	IF(!err && ownership.held && ownership.sole_writer != me && !same_host && !forces)
		wait_for_lease(held_until)
	FI
#endif
}

inline add_open() {
	D.open = 1; D.call_live = 1;
	/* ibnbd_writer_note() */
	IF(ownership.sole_writer != me) raise_generation() FI;
	ownership.sole_writer = (shared && O.open -> NOBODY : me);
	ownership.held = !shared;
#ifndef SHARED
	note_takeover();
	holder_peer = me;
	/* A first map and a revival accept whatever is on the disk. */
	IF(!D.ever_opened || D.excused) D.displaced = 0; D.ousted = 0 FI;
	NEVER(loser_returns, D.ousted)
#endif
}

inline try_to_open() {
	IF(holder == me) holder_away = 0 FI;
#ifndef NO_WAITING_LEASE
	IF(ownership.sole_writer == me) start_lease(true) FI;
#endif
	IF(!D.offer_current)
		SAY("reached offer_outdated");
		err = EAGAIN
	ELSE
#ifndef NO_REVOKE_OLD_HANDLE
		close_open(me);
#endif
#ifndef SHARED
		make_way();
#endif
#ifndef NO_DRAIN
		IF(!err && (draining(me) || draining(other)))
			REACH(waits_for_own_write, draining(me));
			REACH(waits_for_other_write, draining(other));
			err = EAGAIN
		FI;
#endif
		IF(!err) add_open() FI
	END
}

inline judge_writers() {
	IF(D.ever_opened && !D.excused)
#ifndef NO_DOUBT
		IF(shared && D.writes_in_doubt) err = EBUSY FI;
#endif
#ifndef NO_RESUME_CHECK
		IF(!shared && ownership.has_generation && ownership.sole_writer != me)
			err = EBUSY
		FI;
#endif
		REACH(resume_refused, err)
	FI
}

inline fail() {
	printf("device %d: fails\n", me);
	abort_io();
	lose_handle();
	D.failed = 1; D.excused = 0
}

inline land() {
	NEVER(evicted_writes, me == 0 && eviction_returned);
#ifdef SHARED
	O.overtaken = O.has_run
#else
	NEVER(lands_late, D.displaced);
	O.displaced = O.ever_opened || O.call
#endif
}

active [2] proctype device()
{
	byte err;

	(setup);	/* until the server has chosen one */
end:	do
	/* A write: io.c, serve.c and the disk. */
	:: d_step { (D.write == NONE || D.write == HELD) && D.has_handle ->
		printf("device %d: submits a write, held before %d\n", me, D.write == HELD);
		D.write = SENT;
		D.write_live = D.handle_live
	}
	:: d_step { D.write == SENT && D.session != GONE ->
		printf("server: has the write of device %d, handle live %d\n", me, D.write_live);
		NEVER(two_writers, !shared && D.write_live && in_disk(other));
		D.write = (D.write_live -> IN_DISK : STALE)
	}
	:: d_step { D.abandoned == SENT && D.session != GONE ->
		printf("server: has the abandoned write of device %d, handle live %d\n", me,
		       D.abandoned_live);
		NEVER(two_writers, !shared && D.abandoned_live && in_disk(other));
		REACH(abandoned_write_fenced, !D.abandoned_live && D.abandoned_overtaken);
		IF(D.abandoned_live)
			D.abandoned = IN_DISK
		ELSE
			D.abandoned = NONE; D.abandoned_overtaken = 0
		END
	}
	:: d_step { D.write == IN_DISK ->
		printf("disk: the write of device %d lands\n", me);
		land();
		NEVER(lands_late, D.overtaken);
		D.abandoned_overtaken = D.abandoned != NONE;
		D.write = DONE; D.write_live = 0;
		D.has_run = shared; D.overtaken = 0
	}
	:: d_step { D.abandoned == IN_DISK ->
		printf("disk: the abandoned write of device %d lands\n", me);
		land();
		NEVER(lands_late, D.abandoned_overtaken);
		D.abandoned = NONE; D.abandoned_live = 0; D.abandoned_overtaken = 0
	}
	:: d_step { D.write == DONE && D.session == ALIVE ->
		printf("device %d: its write has succeeded\n", me);
		end_write()
	}
	:: d_step { D.write == STALE && D.session == ALIVE ->
		printf("device %d: its write gets ESTALE\n", me);
		D.write = HELD
	}
	/* From ESTALE or from a notice. Until then it may go on using the dead handle. */
	:: d_step { D.has_handle && !D.handle_live && D.session == ALIVE ->
		printf("device %d: learns that its handle is revoked\n", me);
		lose_handle()
	}
	:: d_step { D.ever_opened && (D.write || D.has_handle) && can_abort ->
		printf("device %d: times out and fails its I/O\n", me);
		abort_io()
	}

	/* The state work: handle.c, resume.h, and the server's side of each call. */
	:: d_step { !D.call && !D.has_handle && !D.failed && D.session == ALIVE && can_abort ->
		printf("device %d: QUERY\n", me);
		IF(is_evicted) err = EBUSY ELSE judge_writers() END;
		IF(err) fail() ELSE D.call = OFFERED; D.offer_current = 1 END;
		err = OK
	}
	/* An OPEN is a read to the transport, so it runs again if its answer is lost. */
	:: d_step { (D.call == OFFERED || (D.call == GRANTED && !D.call_live)) &&
		    D.session == ALIVE && can_abort ->
		printf("device %d: OPEN\n", me);
		IF(is_evicted) err = EBUSY ELSE try_to_open() END;
		D.call = (err -> NONE : RECORDING);
		IF(err) D.offer_current = 0 FI;
		IF(err == EAGAIN) printf("device %d: gets EAGAIN\n", me) FI;
		IF(err == EBUSY) fail() FI;
		err = OK
	}
	/* confirm_writer() */
	:: d_step { D.call == RECORDING && D.session != GONE && (may_confirm || !D.call_live) ->
		printf("server: answers the OPEN of device %d, granted %d\n", me, D.call_live);
		IF(D.call_live)
			D.call = GRANTED;
			IF(!shared && holder != me)
				holder = me;
				holder_away = D.session == EXPIRED
			FI
		ELSE
			D.call = NONE; D.offer_current = 0
		END
	}
	/* take_handle() */
	:: d_step { D.call == GRANTED && D.session == ALIVE ->
		printf("device %d: takes its handle\n", me);
		D.has_handle = 1; D.handle_live = D.call_live;
		D.call = NONE; D.call_live = 0; D.offer_current = 0;
		D.ever_opened = 1; D.excused = 0; D.writes_in_doubt = 0
	}
	:: d_step { D.ever_opened && !D.failed && !D.call && can_abort ->
		printf("device %d: is unmapped\n", me);
		fail()
	}
	:: d_step { D.failed && (D.open || holder_peer == me) && D.session == ALIVE ->
		printf("device %d: CLOSE\n", me);
		close_open(me);
		IF(holder_peer == me) ownership.held = 0; holder_peer = NOBODY FI;
		IF(holder == me) holder = NOBODY; holder_away = 0 FI
	}
#ifndef SHARED
	/* Only a revived device gets past the generation with a force that it might use again. */
	:: d_step { D.failed && D.ever_opened && !D.open && setup == FORCE && me == 1 ->
		printf("device %d: is revived\n", me);
		SAY("reached revived");
		D.failed = 0; D.excused = 1
	}
#endif

	/* The session. For a device that holds nothing, to be idle is as good as to be away. */
	:: d_step { D.session == ALIVE && setup == REBOOTED && D.open ->
		printf("server: misses heartbeats of device %d\n", me);
		D.session = QUIET
	}
	:: d_step { (D.session == ALIVE || D.session == QUIET) && (D.open || holder == me) ->
		printf("server: has no path to device %d\n", me);
		D.session = (shared -> EXPIRED : ABSENT)
	}
	:: d_step { D.session == ABSENT ->
		printf("server: the lease of device %d ends\n", me);
		D.session = EXPIRED;
		IF(holder == me) holder_away = 1 FI
	}
	:: d_step { D.session == QUIET || D.session == ABSENT || D.session == EXPIRED ->
		printf("device %d: is back in its session\n", me);
		D.session = ALIVE;
		IF(holder == me && D.open) holder_away = 0 FI
	}
	:: d_step { D.session == EXPIRED && !in_disk(me) && D.call != RECORDING ->
		printf("server: ends the session of device %d\n", me);
		close_open(me);
		IF(holder_peer == me) holder_peer = NOBODY FI;
		D.session = GONE
	}
	:: d_step { D.session == GONE ->
		printf("device %d: finds its session gone, and starts another\n", me);
		D.session = ALIVE;
		lose_handle();
		/* ibtrs_clt_fail_parked() gives ECONNRESET only for what has been sent. */
		IF(shared && D.write >= SENT) D.writes_in_doubt = 1 FI;
		IF(D.write) D.write = HELD FI;
		D.abandoned = NONE; D.abandoned_overtaken = 0;
		IF(D.call != OFFERED) D.call = NONE; D.offer_current = 0 FI
	}
	od
}

inline lose_session(d) {
	close_open(d);
	dev[d].session = GONE;
	dev[d].offer_current = 0; dev[d].ousted = 0;
	IF(dev[d].write == IN_DISK) dev[d].write = SENT FI;
	dev[d].abandoned = NONE; dev[d].abandoned_overtaken = 0
}

active proctype server()
{
	atomic {
		if
#if defined(SETUP)
		:: setup = SETUP
#elif defined(SHARED)
		:: setup = WITH_RECORD
		:: setup = WITHOUT_RECORD
#else
		:: setup = OTHER_HOST
		:: setup = FORCE
		:: setup = NEVER_TAKEN
		:: setup = SAME_HOST
		:: setup = REBOOTED
#endif
		fi;
		printf("setup: %e\n", setup)
	};
end:	do
	:: d_step { has_record && !is_saved ->
		printf("server: saves the record\n");
		copy(record, ownership)
	}
	:: d_step { held_until &&
		    (ownership.sole_writer == NOBODY || !dev[ownership.sole_writer].open) ->
		printf("server: the lease of a holder without a handle ends\n");
		held_until = 0;
		IF(holder != NOBODY && !dev[holder].open) holder_away = 1 FI
	}
	/* What is in the disk has landed by now, or never will. */
	:: d_step {
		printf("server: restarts\n");
		REACH(restart_forgets_change, has_record && !is_saved);
		lose_session(0);
		lose_session(1);
		copy(ownership, record);
		holder_peer = NOBODY;
		holder_away = 0;
#ifdef NO_RESTART_LEASE
		start_lease(false)
#else
		start_lease(true)
#endif
	}
#ifdef SHARED
	/* On an exclusive export the generation would keep an evicted device out as well. */
	:: d_step { setup == WITH_RECORD && dev[0].open && !ownership.evicted ->
		printf("operator: evicts device 0\n");
		ownership.evicted = 1;
		IF(ownership.sole_writer == 0) depose() FI;
		close_open(0)
	}
	:: d_step { record.evicted && !in_disk(0) && !eviction_returned ->
		printf("operator: the eviction returns\n");
		SAY("reached evicted");
		eviction_returned = 1
	}
#endif
	od
}
