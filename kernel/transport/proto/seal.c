// SPDX-License-Identifier: GPL-2.0
#include <linux/crc32c.h>
#include <linux/export.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "channel.h"
#include "transport/common/params.h"

#define KEY_LIFE_JIFFIES	(3600 * HZ)
/* 2^34 blocks, at which an attacker's advantage against AES-GCM is still below 2^-60. */
#define MOST_BYTES_FOR_A_KEY	(256ULL * SZ_1G)
#define REKEY_NONCE		U64_MAX

static struct workqueue_struct *renewal_wq;

static struct ibtrs_conn *conn_of(const struct ibtrs_seal *seal)
{
	return &seal->channel->conn;
}

static bool encrypts(const struct ibtrs_seal *seal)
{
	return seal->protection == IBTRS_PROTECT_ENCRYPT;
}

/* Also work out the key after it, by Noise's REKEY(), while nobody else uses that cipher. */
static int prepare_next(struct ibtrs_seal *seal, struct ibtrs_seal_direction *direction)
{
	struct ibtrs_cipher *next = &direction->ciphers[!direction->in_use];
	u8 *key = direction->upcoming;
	int err;

	if (!encrypts(seal))
		return 0;
	err = ibtrs_cipher_set_key(next, key);
	memzero_explicit(key, IBTRS_CIPHER_KEY_SIZE);
	return err ?: ibtrs_encrypt(next, REKEY_NONCE, key, key, 0, IBTRS_CIPHER_KEY_SIZE);
}

static int renew(struct ibtrs_seal *seal)
{
	struct ibtrs_conn *conn = conn_of(seal);
	bool rx, tx;
	int err;

	spin_lock_bh(&conn->lock);
	rx = !seal->rx.next_is_ready;
	tx = !seal->tx.next_is_ready;
	spin_unlock_bh(&conn->lock);

	err = (rx ? prepare_next(seal, &seal->rx) : 0) ?: (tx ? prepare_next(seal, &seal->tx) : 0);
	if (err)
		return ibtrs_link_fail(conn->link, err, "could not prepare a key: %pe",
				       ERR_PTR(err));

	spin_lock_bh(&conn->lock);
	seal->rx.next_is_ready |= rx;
	seal->tx.next_is_ready |= tx;
	seal->ready_due |= rx;
	ibtrs_channel_flush(seal->channel);
	spin_unlock_bh(&conn->lock);
	return 0;
}

static void ibtrs_seal_renewal(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();

	renew(container_of(work, struct ibtrs_seal, renewal));
	memalloc_noio_restore(noio);
}

/* It gives a channel that needs none no seal. On an error the link has failed. */
int ibtrs_seal_new(struct ibtrs_channel *channel, const struct ibtrs_security *security)
{
	struct ibtrs_seal *seal;

	if (!security->keyed && security->protection == IBTRS_PROTECT_NONE)
		return 0;
	seal = kzalloc(sizeof(*seal), GFP_KERNEL);
	if (!seal)
		return ibtrs_link_fail(channel->conn.link, -ENOMEM, "out of memory");
	seal->channel = channel;
	seal->protection = security->protection;
	seal->rx.open = !security->keyed;
	seal->tx.open = !security->keyed;
	INIT_WORK(&seal->renewal, ibtrs_seal_renewal);
	channel->seal = seal;
	channel->frames_data = security->protection != IBTRS_PROTECT_NONE;
	return 0;
}

static int init_direction(struct ibtrs_seal_direction *direction, const u8 *key)
{
	memcpy(direction->upcoming, key, IBTRS_CIPHER_KEY_SIZE);
	direction->plain = kzalloc(IBTRS_FRAME_SIZE, GFP_KERNEL | __GFP_NOWARN);
	if (!direction->plain)
		return -ENOMEM;
	return ibtrs_cipher_init(&direction->ciphers[0]) ?:
	       ibtrs_cipher_init(&direction->ciphers[1]);
}

static void free_direction(struct ibtrs_seal_direction *direction)
{
	ibtrs_cipher_free(&direction->ciphers[1]);
	ibtrs_cipher_free(&direction->ciphers[0]);
	kfree(direction->plain);
}

/* For a connection that has been stopped. */
void ibtrs_seal_free(struct ibtrs_seal *seal)
{
	cancel_work_sync(&seal->renewal);
	free_direction(&seal->tx);
	free_direction(&seal->rx);
	kfree_sensitive(seal);
}

/* Send a message of the handshake, unless @out is NULL, and perhaps await the peer's next. */
void ibtrs_seal_exchange(struct ibtrs_seal *seal, const struct ibtrs_handshake *out, bool awaits)
{
	spin_lock_bh(&conn_of(seal)->lock);
	seal->awaits_handshake = awaits;
	if (out) {
		seal->outgoing = *out;
		seal->outgoing_due = true;
		ibtrs_channel_flush(seal->channel);
	}
	spin_unlock_bh(&conn_of(seal)->lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_seal_exchange, IBTRS_NAMESPACE);

/* The handshake is over, so both directions may open. On an error the link has failed. */
int ibtrs_seal_start(struct ibtrs_seal *seal, const struct ibtrs_traffic_keys *keys)
{
	int err = 0;

	if (encrypts(seal))
		err = init_direction(&seal->rx, keys->receive) ?:
		      init_direction(&seal->tx, keys->send);
	if (err)
		return ibtrs_link_fail(conn_of(seal)->link, err, "could not set up a cipher: %pe",
				       ERR_PTR(err));
	return renew(seal);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_seal_start, IBTRS_NAMESPACE);

/* Under the connection's lock. */
static void switch_key(struct ibtrs_seal *seal, struct ibtrs_seal_direction *direction)
{
	struct ibtrs_channel *channel = seal->channel;
	bool was_open = direction->open;

	direction->open = true;
	direction->in_use = !direction->in_use;
	direction->next_is_ready = false;
	if (encrypts(seal))
		queue_work(renewal_wq, &seal->renewal);
	if (was_open)
		ibtrs_link_count(channel->conn.link, IBTRS_STAT_KEY_RENEWALS, 1);
	else if (seal->rx.open && seal->tx.open && channel->ops->opened)
		channel->ops->opened(channel);
}

static __le32 checksum(const u8 *data, u32 size)
{
	return cpu_to_le32(~crc32c(~0U, data, size));
}

static u32 overhead(const struct ibtrs_seal *seal, const struct ibtrs_seal_direction *direction)
{
	if (seal->protection == IBTRS_PROTECT_CHECKSUM)
		return IBTRS_CHECKSUM_SIZE;
	return encrypts(seal) && direction->open ? IBTRS_TAG_SIZE : 0;
}

static int verify(struct ibtrs_seal *seal, const u8 *frame, u32 size)
{
	struct ibtrs_seal_direction *rx = &seal->rx;
	__le32 sum;

	if (encrypts(seal))
		return ibtrs_decrypt(&rx->ciphers[rx->in_use], rx->nonce++, frame, rx->plain, 0,
				     size);
	sum = checksum(frame, size);
	return memcmp(frame + size, &sum, sizeof(sum)) ? -EBADMSG : 0;
}

/* Returns what a frame says and sets its @size, or else returns NULL, and the link has failed. */
const u8 *ibtrs_unseal(struct ibtrs_seal *seal, const u8 *frame, u32 *size)
{
	struct ibtrs_link *link = conn_of(seal)->link;
	u32 added = overhead(seal, &seal->rx);
	int err = -EBADMSG;

	if (!added)
		return frame;
	if (likely(*size > added && *size <= IBTRS_FRAME_SIZE)) {
		*size -= added;
		err = verify(seal, frame, *size);
	}
	if (likely(!err))
		return encrypts(seal) ? seal->rx.plain : frame;

	if (err == -EBADMSG) {
		ibtrs_link_count(link, IBTRS_STAT_DAMAGED_FRAMES, 1);
		ibtrs_link_fail(link, err, "a frame was damaged%s on its way",
				encrypts(seal) ? " or forged" : "");
	} else {
		ibtrs_link_fail(link, err, "could not decrypt: %pe", ERR_PTR(err));
	}
	return NULL;
}

/* For a frame that anybody may have written. */
void ibtrs_seal_read_closed(struct ibtrs_seal *seal, struct ibtrs_frame *frame)
{
	struct ibtrs_conn *conn = conn_of(seal);
	struct ibtrs_record record;
	bool fits;

	if (!frame->records.left)
		return;
	spin_lock(&conn->lock);
	fits = seal->awaits_handshake && ibtrs_next_record(frame, &record) &&
	       record.type == IBTRS_REC_HANDSHAKE && !frame->records.left &&
	       ibtrs_decode_handshake(&record, &seal->incoming);
	seal->awaits_handshake = false;
	if (fits && ibtrs_conn_usable(conn))
		seal->channel->ops->handshake(seal->channel);
	spin_unlock(&conn->lock);
	if (!fits)
		ibtrs_link_violation(conn->link, "a record that is no next step of the handshake");
}

/* After the frame's records. */
void ibtrs_seal_take_flags(struct ibtrs_seal *seal, u32 flags)
{
	struct ibtrs_conn *conn = conn_of(seal);

	if (likely(!(flags & (IBTRS_FRAME_READY | IBTRS_FRAME_SWITCH))))
		return;
	spin_lock(&conn->lock);
	seal->peer_is_ready |= !!(flags & IBTRS_FRAME_READY);
	if (flags & IBTRS_FRAME_SWITCH && !seal->rx.next_is_ready)
		ibtrs_link_violation(conn->link, "a switch to a key that was not ready");
	else if (flags & IBTRS_FRAME_SWITCH && ibtrs_conn_usable(conn))
		switch_key(seal, &seal->rx);
	spin_unlock(&conn->lock);
}

/* An adapter may repeat a frame from a buffer that is being filled again, so it is never plain. */
void ibtrs_seal_begin_frame(struct ibtrs_seal *seal, struct ibtrs_tx_frame *tx)
{
	tx->capacity -= overhead(seal, &seal->tx);
	if (encrypts(seal) && seal->tx.open)
		tx->start = seal->tx.plain;
}

void ibtrs_seal_fill_closed(struct ibtrs_seal *seal, struct ibtrs_tx_frame *tx)
{
	if (!seal->outgoing_due ||
	    !ibtrs_tx_fits(tx, IBTRS_HANDSHAKE_SIZE + seal->outgoing.size, 0))
		return;
	ibtrs_encode_handshake(&tx->records, &seal->outgoing);
	seal->outgoing_due = false;
}

static bool switch_due(const struct ibtrs_seal *seal)
{
	if (!seal->peer_is_ready || !seal->tx.next_is_ready || seal->outgoing_due)
		return false;
	return !seal->tx.open || seal->bytes_sent >= (u64)ibtrs_params.rekey_mb.value * SZ_1M ||
	       time_after64(get_jiffies_64(), seal->renew_at);
}

/* Only the first key is worth a frame of its own. */
bool ibtrs_seal_frame_due(const struct ibtrs_seal *seal)
{
	return (!seal->rx.open && seal->ready_due) || (!seal->tx.open && switch_due(seal));
}

u32 ibtrs_seal_flags(struct ibtrs_seal *seal)
{
	u32 flags = seal->ready_due ? IBTRS_FRAME_READY : 0;

	seal->ready_due = false;
	return flags | (switch_due(seal) ? IBTRS_FRAME_SWITCH : 0);
}

static int encrypt_frame(struct ibtrs_seal *seal, u32 size)
{
	struct ibtrs_seal_direction *tx = &seal->tx;
	struct ibtrs_conn *conn = conn_of(seal);
	int err;

	seal->bytes_sent += size;
	if (unlikely(seal->bytes_sent > MOST_BYTES_FOR_A_KEY))
		return ibtrs_link_fail(conn->link, -EKEYEXPIRED,
				       "the peer was not ready for a new key in time");
	err = ibtrs_encrypt(&tx->ciphers[tx->in_use], tx->nonce++, tx->plain, conn->frame, 0, size);
	if (unlikely(err))
		ibtrs_link_fail(conn->link, err, "could not encrypt: %pe", ERR_PTR(err));
	return err;
}

/* Make conn->frame ready to send. Returns its size, or 0 if the link has failed. */
u32 ibtrs_seal(struct ibtrs_seal *seal, u32 size, u32 flags)
{
	u32 added = overhead(seal, &seal->tx);
	u8 *frame = conn_of(seal)->frame;

	if (added == IBTRS_CHECKSUM_SIZE) {
		__le32 sum = checksum(frame, size);

		memcpy(frame + size, &sum, sizeof(sum));
	} else if (added && encrypt_frame(seal, size)) {
		return 0;
	}
	if (unlikely(flags & IBTRS_FRAME_SWITCH)) {
		seal->peer_is_ready = false;
		seal->bytes_sent = 0;
		seal->renew_at = get_jiffies_64() + KEY_LIFE_JIFFIES;
		switch_key(seal, &seal->tx);
	}
	return size + added;
}

int ibtrs_seal_module_init(void)
{
	/* Failover may wait for it, and writeback for that. */
	renewal_wq = alloc_workqueue("ibtrs_keys", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return renewal_wq ? 0 : -ENOMEM;
}

void ibtrs_seal_module_exit(void)
{
	destroy_workqueue(renewal_wq);
}
