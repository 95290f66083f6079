// SPDX-License-Identifier: GPL-2.0
/* Asks a server for its listing, over a session that lasts only for that, and makes text of it. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "block/access.h"
#include "device.h"
#include "wire/listing.h"

#define ANSWER_JIFFIES (10 * HZ)

struct inquiry {
	struct ibtrs_clt_session *transport;
	struct ibtrs_clt_group group;
	struct completion answered;
	int result;				/* the answer's size or an errno */
	u8 *answer;
	char *text;
	size_t length;
	char why[IBTRS_WHY_SIZE];
};

#define fail(inquiry, err, words) (strscpy((inquiry)->why, words, IBTRS_WHY_SIZE), (err))

static void ibnbd_list_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	struct inquiry *inquiry = *(struct inquiry **)tag->priv;

	inquiry->result = err ?: size;
	complete(&inquiry->answered);
}

static void fill_tag(struct ibtrs_clt_tag *tag, struct inquiry *inquiry, u64 from,
		     struct scatterlist *sg)
{
	struct ibtrs_cursor out = ibtrs_cursor(tag->header, sizeof(tag->header));

	ibnbd_put_head(&out, &(struct ibnbd_head){ .handle = from, .op = IBNBD_OP_LIST });
	tag->header_size = sizeof(tag->header) - out.left;
	sg_init_one(sg, inquiry->answer, IBNBD_LISTING_SIZE);
	*(struct inquiry **)tag->priv = inquiry;
	tag->dir = IBTRS_READ;
	tag->sg = sg;
	tag->nr_sg = 1;
	tag->size = IBNBD_LISTING_SIZE;
	tag->queue = 0;
	tag->group = &inquiry->group;
	tag->done = ibnbd_list_done;
}

/* Returns the answer's size or an errno. */
static int ask(struct inquiry *inquiry, u64 from)
{
	struct ibtrs_clt_tag *tag = ibtrs_clt_get_tag(inquiry->transport, 0);
	struct scatterlist sg;
	long left;

	if (IS_ERR(tag))
		return PTR_ERR(tag);
	fill_tag(tag, inquiry, from, &sg);
	left = ibtrs_clt_submit(tag);
	if (!left) {
		ibtrs_clt_commit(inquiry->transport, 0);
		left = wait_for_completion_interruptible_timeout(&inquiry->answered,
								 ANSWER_JIFFIES) ?: -ETIMEDOUT;
	}
	if (left < 0)
		ibtrs_clt_cancel(inquiry->transport, &inquiry->group);
	ibtrs_clt_put_tag(tag);
	if (left < 0)
		return left == -ERESTARTSYS ? -EINTR : left;
	return inquiry->result;
}

static __printf(2, 3) void print(struct inquiry *inquiry, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	inquiry->length += vscnprintf(inquiry->text + inquiry->length,
				      IBNBD_DISCOVERED_SIZE - inquiry->length, fmt, args);
	va_end(args);
}

static void print_address(struct inquiry *inquiry, struct ibtrs_cursor *in)
{
	struct in6_addr address;

	ibtrs_get_bytes(in, &address, sizeof(address));
	if (ipv6_addr_v4mapped(&address))
		print(inquiry, "address ip:%pI4\n", &address.s6_addr32[3]);
	else
		print(inquiry, "address ip:%pI6c\n", &address);
}

static bool print_export(struct inquiry *inquiry, struct ibtrs_cursor *in)
{
	struct ibnbd_listed_export entry;

	if (!ibnbd_get_listed_export(in, &entry) || !ibtrs_name_valid(entry.name))
		return false;
	ibtrs_make_printable(entry.holder);
	print(inquiry, "export %s %llu %s %d %d %s\n", entry.name, entry.sectors << SECTOR_SHIFT,
	      ibnbd_access_name(!(entry.flags & IBNBD_INFO_READ_ONLY)),
	      !!(entry.flags & IBNBD_INFO_SHARED), !!(entry.flags & IBNBD_LISTED_TCP),
	      entry.holder);
	return true;
}

/* One that goes on must have an export, so that the text's limit also ends a server that loops. */
static bool print_answer(struct inquiry *inquiry, u32 size, u64 *next)
{
	struct ibtrs_cursor in = ibtrs_cursor(inquiry->answer, size);
	struct ibnbd_listing_head head;

	if (!ibnbd_get_listing_head(&in, &head))
		return false;
	while (head.nr_addresses--)
		print_address(inquiry, &in);
	if (head.next && !in.left)
		return false;
	while (in.left) {
		if (!print_export(inquiry, &in))
			return false;
	}
	*next = head.next;
	return true;
}

static int inquire(struct inquiry *inquiry)
{
	u64 next = 0;

	do {
		int size = ask(inquiry, next);

		if (size == -EOPNOTSUPP)
			return fail(inquiry, size, "the server's release has no discovery");
		if (size < 0)
			return fail(inquiry, size, "the server gave no listing");
		if (!print_answer(inquiry, size, &next))
			return fail(inquiry, -EPROTO, "the server's answer makes no sense");
		if (inquiry->length + 1 == IBNBD_DISCOVERED_SIZE)
			return fail(inquiry, -E2BIG, "the listing is longer than 2 MiB");
	} while (next);
	return 0;
}

static int open_and_inquire(struct inquiry *inquiry, const struct ibnbd_map_options *options,
			    const char **cause)
{
	static const struct ibtrs_clt_ops no_ops;
	char name[IBTRS_NAME_SIZE];
	struct ibtrs_clt_config config = {
		.name = name,
		.max_queue_depth = 1,
		.max_queues = 1,
		.tag_private_size = sizeof(inquiry),
		.ops = &no_ops,
	};
	int err;

	snprintf(name, sizeof(name), "discover-%08x", get_random_u32());
	ibnbd_describe_paths(options, &config);
	inquiry->transport = ibtrs_clt_open(&config);
	err = PTR_ERR_OR_ZERO(inquiry->transport);
	if (err)
		return fail(inquiry, err, err == -ENOKEY ? IBNBD_NO_KEY : "it has no session");
	err = ibtrs_clt_wait_connected(inquiry->transport, inquiry->why, sizeof(inquiry->why));
	if (err)
		*cause = "no_path";
	else
		err = inquire(inquiry);
	ibtrs_clt_close(inquiry->transport);
	return err;
}

/* @text has IBNBD_DISCOVERED_SIZE bytes. Returns how many it has filled, or logs why it has not. */
ssize_t ibnbd_discover(const struct ibnbd_map_options *options, char *text)
{
	struct inquiry inquiry = { .text = text, .why = "out of memory" };
	const char *cause = "other";
	int err = -ENOMEM;

	init_completion(&inquiry.answered);
	inquiry.answer = kmalloc(IBNBD_LISTING_SIZE, GFP_KERNEL);
	if (inquiry.answer)
		err = open_and_inquire(&inquiry, options, &cause);
	kfree(inquiry.answer);
	if (err)
		return ibtrs_refuse_as(err, cause, "discover: %s", inquiry.why);
	return inquiry.length;
}
