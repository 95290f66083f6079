/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One slot of one session, with failover, moves, stale frames and cancel. It follows slot_order.h,
 * request.c, early_failover.c and tag.c. A d_step is what they do under one lock. -DNO_<RULE>
 * removes a rule.
 */
#include "check.pml"

#define LINKS		3
#ifdef MOVING
#define REQUESTS	2
#define MOVES		2
#else
#define REQUESTS	3
#define MOVES		0
#endif

mtype = { runs_twice, lands_late, false_success, never_answered, waits_behind_abandoned };
mtype = { needless_reconnect, touches_returned_pages };
mtype = { READ, WRITE, CANCEL };
mtype = { IDLE, PREPARING, FETCHING, RUNNING, REPLYING };
mtype = { FREE, UNSENT, AWAITED };
/* The server's end of a link. Nothing passes a DARK one, and the server has not noticed. */
mtype = { UP, DARK, FAILED };

/* Links count from 1, and a link of 0 is a NULL conn. @id is the request, for the properties. */
typedef Attempt { byte link; byte sequence; byte attempt; mtype op; bit registered; byte id };

/* The client. It may return to a link that it has only moved away from. */
bit closed[LINKS + 1];
byte moves;
Attempt request;
mtype tag = FREE;
byte submitted;

/* The network. Each link holds at most one frame for this slot. */
mtype link_state[LINKS + 1] = UP;
Attempt frame[LINKS + 1];
bit answered, answered_resend;

/* The server. */
mtype state = IDLE;
Attempt now, next;
byte newest_sequence, newest_attempt, written_sequence;
bit resend;

/* For the properties: sets of writes, and the last request that the client knows to be over. */
byte in_disk, landed, settled;
#define BIT(id)		(1 << (id))

#define is_held		(state == FETCHING || state == REPLYING)
#define is_wanted	(now.link && now.sequence == newest_sequence && \
			 now.attempt == newest_attempt)
#define is_recalled	(state == REPLYING && !now.registered && !is_wanted)
#define passes(l)	(link_state[l] == UP || link_state[l] == FAILED)

inline copy(to, from) {
	to.link = from.link; to.sequence = from.sequence; to.attempt = from.attempt;
	to.op = from.op; to.registered = from.registered; to.id = from.id
}

inline clear(it) {
	it.link = 0; it.sequence = 0; it.attempt = 0; it.op = 0; it.registered = 0; it.id = 0
}

inline run_it() {
	state = RUNNING;
	IF(now.op == WRITE)
		NEVER(runs_twice, (in_disk | landed) & BIT(now.id));
		in_disk = in_disk | BIT(now.id)
	FI
}

inline begin(has_data) {
	if
	:: now.op == CANCEL -> state = REPLYING
#ifndef NO_REPEAT_STATUS
	:: now.op == WRITE && now.sequence == written_sequence ->
		SAY("reached status_repeated");
		state = REPLYING
#endif
	:: else ->
		if
		:: now.op == WRITE && now.registered -> state = PREPARING
		:: now.op == WRITE && !now.registered && !has_data ->
#ifndef NO_RESEND
			resend = 1;
#endif
			state = REPLYING
		:: else -> run_it()
		fi
	fi
}

inline move_on() {
	state = IDLE;
	resend = 0;
	copy(now, next);
	clear(next);
	IF(now.link) begin(false) FI
}

inline arrive_at_busy(new) {
	if
	:: state == RUNNING && new.sequence == now.sequence ->
		SAY("reached attempt_joins_running");
		copy(now, new)
#ifdef NO_TAKE_TURN
	:: state == RUNNING && new.sequence != now.sequence -> copy(now, new); begin(true)
#endif
	:: else ->
		REACH(cancel_waits_for_disk, new.op == CANCEL && in_disk);
		REACH(fetch_superseded, state == FETCHING);
		REACH(waiter_replaced, next.link);
		NEVER(waits_behind_abandoned, new.op != CANCEL && in_disk);
		if
#ifndef NO_RECALL
		:: is_recalled -> REACH(reply_recalled, !closed[now.link])
#endif
		:: else ->
#ifndef NO_SUPERSEDE
			IF(is_held)
				NEVER(needless_reconnect, !closed[now.link]);
				link_state[now.link] = FAILED
			FI;
#endif
			skip
		fi;
		copy(next, new)
	fi
}

inline arrive(new, has_data) {
	if
#ifndef NO_DROP_OLD_SEQUENCE
	:: new.sequence < newest_sequence ->
		REACH(stale_write_dropped, new.op == WRITE && (landed & BIT(new.id)));
		REACH(cancelled_write_dropped, new.op == WRITE && !(landed & BIT(new.id)))
#endif
#ifndef NO_DROP_OLD_ATTEMPT
	:: new.sequence == newest_sequence && new.attempt <= newest_attempt ->
		SAY("reached stale_attempt_dropped")
#endif
	:: else ->
#ifdef NO_CANCEL_SEQUENCE
		IF(new.op == CANCEL && state == IDLE)
			copy(now, new);
			state = REPLYING
		ELSE
#endif
		newest_sequence = new.sequence;
		newest_attempt = new.attempt;
		IF(state == IDLE)
			copy(now, new);
			begin(has_data)
		ELSE
			arrive_at_busy(new)
		END
#ifdef NO_CANCEL_SEQUENCE
		END
#endif
	fi
}

inline start(operation, is_registered) {
	request.sequence++;
	request.attempt = 0;
	request.op = operation;
	request.registered = is_registered;
	tag = UNSENT
}

inline put_tag() {
	request.attempt = 0; request.op = 0; request.registered = 0;
	tag = FREE
}

#ifdef NO_KEEP_EXPOSED
#define may_move	true
#else
#define may_move	!request.registered
#endif

active proctype client()
{
	mtype op;
	bit large;

	request.link = 1;
end:	do
	:: atomic { tag == FREE && submitted < REQUESTS ->
		if
		:: op = READ
		:: op = WRITE
		:: op = WRITE; large = 1
		fi;
		submitted++;
		request.id = submitted;
		printf("client: submits %e %d, registered %d\n", op, submitted, large);
		start(op, large);
		op = 0; large = 0
	}
	:: d_step { tag == UNSENT && !frame[request.link].link ->
#ifdef NO_RAISE_ATTEMPT
		request.attempt = 1;
#else
		request.attempt++;
#endif
		printf("client: sends %e, sequence %d, attempt %d, on link %d\n",
		       request.op, request.sequence, request.attempt, request.link);
		copy(frame[request.link], request);
		tag = AWAITED
	}
	:: d_step { answered ->
		printf("client: has the reply, resend %d\n", answered_resend);
		IF(answered_resend)
			SAY("reached resend");
			request.registered = 1;
			tag = UNSENT
		ELSE
			NEVER(false_success, request.op == WRITE && !(landed & BIT(request.id)));
			REACH(cancel_answered, request.op == CANCEL);
			REACH(all_writes_landed, landed == BIT(REQUESTS + 1) - 2);
			settled = request.id;
			put_tag()
		END;
		answered = 0; answered_resend = 0
	}
	/* The last link never fails, so that a request which hangs has no way out. */
	:: d_step { tag != FREE && request.link < LINKS ->
		printf("client: closes link %d\n", request.link);
		closed[request.link] = 1;
		do
		:: closed[request.link] -> request.link++
		:: else -> break
		od;
		answered = 0; answered_resend = 0;
#ifdef NO_KEEP_SEQUENCE
		request.sequence++;
#endif
		tag = UNSENT
	}
	/* Suspicion may be wrong, so a request that exposes no pages may move at any time. */
	:: atomic { moves < MOVES && (tag == UNSENT || (tag == AWAITED && !answered && may_move)) ->
		if
		:: request.link != 1 && !closed[1] -> request.link = 1
		:: request.link != 2 && !closed[2] -> request.link = 2
		:: request.link = LINKS
		fi;
		printf("client: moves to link %d\n", request.link);
		moves++;
		tag = UNSENT
	}
	/* ibtrs_clt_cancel() ends only what no link holds, and cuts a link to get there. */
	:: d_step { tag == UNSENT && request.op != CANCEL ->
		printf("client: gives up request %d\n", request.id);
		if
#ifndef NO_CANCEL
		:: request.attempt -> start(CANCEL, 0)
#endif
		:: else -> put_tag()
		fi
	}
	:: timeout && tag != FREE -> NEVER(never_answered, true); break
	od
}

/* What a closed link had delivered may still be polled, for any length of time. */
#define me	_pid	/* the client has 0 */
active [LINKS] proctype server_link()
{
	bit has_room;

end:	do
	:: atomic { frame[me].link && passes(me) ->
		if
		:: has_room = 1
		:: frame[me].op == WRITE && !frame[me].registered -> skip
		fi;
		d_step {
			printf("server: is %e, and gets %e, sequence %d, attempt %d, on link %d\n",
			       state, frame[me].op, frame[me].sequence, frame[me].attempt, me);
			arrive(frame[me], has_room);
			clear(frame[me]);
			has_room = 0
		}
	}
	:: d_step { me != request.link && me < LINKS && link_state[me] == UP && now.link == me &&
		    is_held ->
		printf("link %d goes dark\n", me);
		link_state[me] = DARK;
		clear(frame[me])
	}
	/* ibtrs_srv_slots_forget(). Nothing uses the link again, so its state is reset. */
	:: d_step { link_state[me] == FAILED ||
		    (closed[me] && link_state[me] == UP &&
		     (frame[me].link || now.link == me || next.link == me)) ->
		printf("server: forgets link %d\n", me);
		link_state[me] = UP;
		clear(frame[me]);
		IF(next.link == me) clear(next) FI;
		IF(now.link == me)
			now.link = 0;
			REACH(write_outlives_link, in_disk);
#ifdef NO_OUTLIVE_LINK
			move_on()
#else
			IF(is_held) move_on() FI
#endif
		FI
	}
	od
}

active proctype server()
{
	byte id;

end:	do
	:: d_step { state == PREPARING || (state == FETCHING && passes(now.link)) ->
		printf("server: is done %e\n", state);
		NEVER(touches_returned_pages, state == FETCHING && !closed[now.link] &&
		      (tag == FREE || request.op == CANCEL || request.id != now.id));
		if
		:: !is_wanted -> move_on()
		:: is_wanted && state == PREPARING -> state = FETCHING
		:: else -> run_it()
		fi
	}
	/* Only a missing rule puts two writes in the disk, and then the later lands first. */
	:: d_step { in_disk || state == RUNNING ->
		IF(in_disk)
			id = REQUESTS;
			do
			:: in_disk & BIT(id) -> break
			:: else -> id--
			od;
			printf("disk: write %d lands\n", id);
			/* Once it is settled, a later write may have taken any other slot. */
			NEVER(lands_late, id <= settled || landed >= BIT(id + 1));
			in_disk = in_disk & ~BIT(id);
			landed = landed | BIT(id)
		FI;
		/* ibtrs_slot_ended() */
		IF(state == RUNNING && (now.op == READ || now.id == id))
			IF(now.op == WRITE) written_sequence = now.sequence FI;
			IF(is_wanted) state = REPLYING ELSE move_on() END
		FI;
		id = 0
	}
	:: d_step { state == REPLYING && passes(now.link) ->
		printf("server: replies on link %d\n", now.link);
		IF(tag == AWAITED && now.link == request.link)
			if
#ifndef NO_DROP_LATE_REPLY
			:: now.sequence != request.sequence || now.attempt != request.attempt ->
				SAY("reached late_reply_dropped")
#endif
			:: else -> answered = 1; answered_resend = resend
			fi
		FI;
		move_on()
	}
#ifndef NO_RECALL
	:: d_step { is_recalled ->
		printf("server: takes the slot back from link %d\n", now.link);
		move_on()
	}
#endif
	od
}
