/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A mirror's membership: three servers, and two clients that may both want it.
 * It follows userspace/lib/src/mirror/ and kernel/block/server/ballot.c.
 *
 * A set of members has a bit for each server. Any message may be lost, and a store may arrive late.
 * Either client may claim any server at any time, which is more than exclusive exports allow.
 */
#include "check.pml"

#ifndef LEGS
#define LEGS		3	/* the servers that hold data; the rest is a witness */
#endif
#ifndef VOTERS
#define VOTERS		7	/* the members, at first */
#endif
#ifndef STORES
#define STORES		3
#endif
#ifndef CLAIMS
#define CLAIMS		2
#endif
#ifndef CHANGES
#define CHANGES		0	/* of the members */
#endif
#define EPOCHS		3	/* the first client runs the mirror in the first */

#define BIT(server)	(1 << (server))
#define COUNT(set)	(((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2))
#define HAS(set, part)	(((set) & (part)) == (part))
#define NUMBER(epoch)	((epoch) * 8)

#ifdef NO_MAJORITY
#define MOST(voters, got) (((got) & (voters)) != 0)
#else
#define MOST(voters, got) (2 * COUNT((got) & (voters)) > COUNT(voters))
#endif
#ifdef NO_WHOLE_PAIR
#define PAIR(current, got) (((got) & (current)) != 0)
#else
#define PAIR(current, got) HAS(got, current)
#endif
#define AGREE(voters, current, got) (COUNT(voters) > 2 -> MOST(voters, got) : PAIR(current, got))
#ifdef NO_JOINT
#define QUORUM(m, got)	AGREE(m.after, m.current, got)
#else
#define QUORUM(m, got)	(AGREE(m.before, m.current, got) && AGREE(m.after, m.current, got))
#endif

mtype = { lost_write, stale_read, legs_differ };

typedef Membership {
	byte stamp;		/* the number that it was stored with; 0 for none */
	byte owner;		/* 0 after a clean stop */
	byte current;
	byte before;		/* the members; these two differ while one joins or leaves */
	byte after;
};

#define COPY(to, from)	to.stamp = from.stamp; to.owner = from.owner; to.current = from.current; \
			to.before = from.before; to.after = from.after
#define CLEAR(m)	m.stamp = 0; m.owner = 0; m.current = 0; m.before = 0; m.after = 0

/* The servers' records. */
byte number[3];
byte token[3];			/* who gave that number */
byte user[3];			/* who may read and write */
Membership stored[3];

#ifdef NO_REFUSE_OLDER
#define ADMITS(s, n)	true
#else
#define ADMITS(s, n)	((n) > number[s] || ((n) == number[s] && token[s] == me))
#endif
/* No claim has reached a member that is joining, so it gets only what the others have agreed to. */
#ifdef NO_JOINER_LAST
#define TARGETS		(last.before | last.after)
#else
#define TARGETS		(last.before | (AGREE(last.before, last.current, got) -> last.after : 0))
#endif
#define MINE		((user[0] == me) | (user[1] == me) << 1 | (user[2] == me) << 2)

/* What the checks go by. */
byte complete = LEGS & VOTERS;	/* the legs that hold every acknowledged write */
bool torn;			/* a crash has left a write on only some of those */
byte claims = CLAIMS, stores = STORES, changes = CHANGES;

inline first(m)
{
	m.stamp = NUMBER(1) + 1;
	m.owner = 1;
	m.current = LEGS & VOTERS;
	m.before = VOTERS;
	m.after = VOTERS
}

inline store_at(s)
{
	TARGETS & ~got & BIT(s) && ADMITS(s, last.stamp) ->
	printf("server %d: stores %d of client %d\n", BIT(s), last.stamp, me);
	number[s] = last.stamp;
	token[s] = me;
	user[s] = me;
	COPY(stored[s], last);
	got = got | BIT(s)
}

/* A claim is one step. Whatever could come between two servers can also come before both. */
inline claim_at(s)
{
	if
	:: stored[s].stamp && ADMITS(s, bid) ->
		printf("server %d: grants %d to client %d\n", BIT(s), bid, me);
		number[s] = bid;
		token[s] = me;
#ifdef NO_USE_AFTER_STORE
		user[s] = me;
#else
		IF(user[s] != me) user[s] = 0 FI;
#endif
		granted = granted | BIT(s);
		IF(stored[s].stamp > found.stamp) COPY(found, stored[s]) FI
	:: skip
	fi
}

inline propose(legs)
{
	stores--;
	at++;
	last.stamp = at;
	last.current = legs;
	sure = sure & legs;
	confirmed = false;
	got = 0;
	printf("client %d: proposes %d: current %d, members %d then %d\n", me, at, legs,
	       last.before, last.after)
}

inline forget()
{
	CLEAR(last);
	running = false; confirmed = false;
	attached = 0; synced = 0; sure = 0; got = 0
}

inline pick(leg, among)
{
	if
	:: (among) & 1 -> leg = 1
	:: (among) & 2 -> leg = 2
	:: (among) & 4 -> leg = 4
	fi
}

proctype client(byte me)
{
	Membership last, found;	/* its latest proposal, and the newest that a claim has seen */
	byte at;		/* its latest number */
	byte got;		/* the servers that have stored that proposal */
	byte bid, granted, leg, member;
	bool running, confirmed;
	byte sure;		/* current in each proposal since the last that was confirmed */
	byte attached, synced;	/* the legs that md has, and those of them that it has copied to */

	atomic {
		IF(me == 1)
			first(last);
			at = last.stamp;
			running = true; confirmed = true;
			got = VOTERS;
			sure = last.current; attached = sure; synced = sure
		FI
	};
end_idle:
	do
	:: atomic {
		claims && stores && at < NUMBER(EPOCHS) ->
		claims--;
		if
		:: at < NUMBER(2) -> bid = NUMBER(2)
		:: bid = NUMBER(3)
		fi;
		claim_at(0); claim_at(1); claim_at(2);
#ifdef NO_START_CURRENT
		found.current = (running -> found.current : LEGS & found.after);
#endif
		if
		:: !found.stamp || !QUORUM(found, granted)
		:: else ->
			if
#ifndef NO_FENCED
			:: running && found.owner != last.owner -> REACH(fenced, true)
#endif
			:: !running && !(found.current & granted) -> REACH(waits_for_current, true)
			:: else ->
				at = bid;
				IF(running)
					REACH(claimed_again, true)
				ELSE
					COPY(last, found);
					last.owner = at + me;
					last.current = found.current & granted;
#ifndef NO_ONE_SOURCE
					IF(found.owner) pick(last.current, found.current & granted) FI;
#endif
					sure = last.current
				END;
				propose(last.current)
			fi
		fi;
		granted = 0; bid = 0;
		CLEAR(found)
	   }

	/* Any legs may seem to be in trouble. */
	:: atomic {
		running && stores ->
		pick(leg, synced & last.after);
		if
		:: leg = synced & last.after
		:: leg = synced & last.after & ~leg; leg = (leg -> leg : synced & last.after)
		:: skip
		fi;
#ifndef NO_KEEP_SURE
		IF(!(leg & sure)) leg = leg | sure FI;
#endif
		if
		:: confirmed && last.before != last.after -> last.before = last.after
		:: confirmed && last.after & ~last.before -> last.after = last.before
		:: confirmed && last.before == last.after && changes ->
			changes--;
			pick(member, 7);
			if
			:: !(last.after & member) -> last.after = last.after | member
			:: last.after & member && leg & sure & ~member ->
				last.after = last.after & ~member;
				leg = leg & ~member
			:: else
			fi;
			member = 0
		:: skip
		fi;
		propose(leg);
		leg = 0
	   }

	:: atomic { store_at(0) }
	:: atomic { store_at(1) }
	:: atomic { store_at(2) }
	:: atomic {
		last.stamp && !confirmed && QUORUM(last, got) ->
		confirmed = true;
		sure = last.current;
		IF(!running && last.owner)
			printf("client %d: starts from %d\n", me, sure);
			REACH(takeover, me == 2 && complete != (LEGS & VOTERS));
			running = true;
			attached = sure;
			synced = sure
		FI;
		REACH(members_changed, last.before == last.after && last.after != VOTERS)
	   }

	/* A leg's I/O fails, and md goes on without it. */
	:: atomic {
#ifdef NO_DECIDE_FIRST
		running && COUNT(synced) > 1 -> pick(leg, attached);
#else
		running && confirmed && attached & ~last.current ->
		pick(leg, attached & ~last.current);
#endif
		printf("client %d: drops %d\n", me, leg);
		attached = attached & ~leg;
		synced = synced & ~leg;
		leg = 0
	   }

	/* A write is acknowledged once every attached leg has it. */
	:: atomic {
		running && HAS(MINE, attached) ->
		NEVER(lost_write, !HAS(complete, synced));
		REACH(degraded_write, synced != (LEGS & VOTERS));
		printf("client %d: writes to %d\n", me, synced);
		complete = synced
	   }

	/* While one attached leg is out of reach, the others serve no read. */
#ifdef NO_HOLD_OTHERS
	:: atomic { running -> NEVER(stale_read, !HAS(complete, synced & MINE)) }
#else
	:: atomic {
		running && HAS(MINE, attached) ->
		NEVER(stale_read, !HAS(complete, synced));
		NEVER(legs_differ, torn && COUNT(synced) > 1)
	   }
#endif

	:: atomic {
		running && confirmed && LEGS & last.before & last.after & MINE & ~attached ->
		pick(leg, LEGS & last.before & last.after & MINE & ~attached);
		attached = attached | leg;
		leg = 0
	   }
	:: atomic {
		running && attached != synced && HAS(MINE, attached) ->
		REACH(rejoined, true);
		IF(HAS(complete, synced)) complete = complete | attached FI;
		printf("client %d: has copied to %d\n", me, attached & ~synced);
		synced = attached;
		torn = false
	   }

#ifdef NO_WRITE_THROUGH
	/* A server loses power, and with it a write that md's bitmap no longer marks. */
	:: atomic { running -> pick(leg, attached); complete = complete & ~leg; leg = 0 }
#endif

	/* It crashes, or stops and says so. */
	:: atomic {
		running ->
		printf("client %d: crashes\n", me);
		torn = torn || (COUNT(attached) > 1 && HAS(MINE, attached));
		forget()
	   }
	:: atomic {
		running && stores && confirmed && HAS(MINE, attached) ->
		running = false; attached = 0; synced = 0;
		printf("client %d: stops\n", me);
		last.owner = 0;
		propose(last.current)
	   }
	od
}

init
{
	byte s;

	atomic {
		for (s : 0 .. 2) {
			IF(VOTERS & BIT(s))
				first(stored[s]);
				number[s] = stored[s].stamp;
				token[s] = 1;
				user[s] = 1
			FI
		}
		run client(1);
		run client(2)
	}
}
