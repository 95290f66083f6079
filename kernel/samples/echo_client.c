// SPDX-License-Identifier: GPL-2.0
/*
 * Opens the session "echo". Writing "<count> <bytes>" to /sys/module/ibtrs_echo_client/requests or
 * .../messages sends that many, and fails with EBADMSG unless all come back intact and in order.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/random.h>
#include <linux/slab.h>

#include <ibtrs/client.h>
#include <ibtrs/text.h>

#include "compat/kernel.h"
#include "echo.h"

#define MOST_MESSAGE_BYTES 4096

static char *path = "";
module_param(path, charp, 0444);
MODULE_PARM_DESC(path, "The first path to the server: [<source>,]<destination>");
static ushort port = ECHO_PORT;
module_param(port, ushort, 0444);
MODULE_PARM_DESC(port, "The server's port (default 1235)");

static struct ibtrs_clt_session *session;

/* The server keeps one write, so callers take turns. */
static DEFINE_MUTEX(requests_mutex);

static DEFINE_MUTEX(messages_mutex);
static DECLARE_WAIT_QUEUE_HEAD(message_returned);
static u64 nr_sent;
static atomic64_t nr_returned;
static atomic_t nr_damaged;
static atomic_t was_reset;

struct call {
	struct completion done;
	int result;
};

static void echo_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	struct call *call = tag->priv;

	call->result = err ?: size;
	complete(&call->done);
}

/* Returns how many bytes a read has brought, or a negative errno. */
static int transfer(enum ibtrs_dir dir, void *buffer, u32 size)
{
	struct ibtrs_clt_tag *tag = ibtrs_clt_get_tag(session, IBTRS_CLT_TAG_WAIT);
	struct ibtrs_clt_group group = {};
	struct scatterlist sg;
	struct call *call;
	int result;

	if (IS_ERR(tag))
		return PTR_ERR(tag);
	call = tag->priv;
	init_completion(&call->done);
	sg_init_one(&sg, buffer, size);
	tag->dir = dir;
	tag->sg = &sg;
	tag->nr_sg = 1;
	tag->size = size;
	tag->queue = raw_smp_processor_id();
	tag->group = &group;
	tag->done = echo_done;
	tag->header_size = 0;

	result = ibtrs_clt_submit(tag);
	if (!result) {
		ibtrs_clt_commit(session, tag->queue);
		if (wait_for_completion_interruptible(&call->done))
			ibtrs_clt_cancel(session, &group);
		result = call->result == -ECANCELED ? -EINTR : call->result;
	}
	ibtrs_clt_put_tag(tag);
	return result;
}

static int echo_request(u8 *out, u8 *in, u32 size)
{
	int result;

	get_random_bytes(out, size);
	if (mutex_lock_interruptible(&requests_mutex))
		return -EINTR;
	result = transfer(IBTRS_WRITE, out, size) ?: transfer(IBTRS_READ, in, size);
	mutex_unlock(&requests_mutex);
	if (result < 0)
		return result;
	return result == size && !memcmp(in, out, size) ? 0 : -EBADMSG;
}

static int echo_requests(unsigned int count, unsigned int size)
{
	u8 *out, *in;
	int err;

	if (!size || size > IBTRS_MAX_IO_SIZE)
		return -EMSGSIZE;
	out = kmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	in = kmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	err = out && in ? 0 : -ENOMEM;
	while (!err && count--)
		err = echo_request(out, in, size);
	kfree(in);
	kfree(out);
	return err;
}

/* A message is its number, and then that number's lowest byte over and over. */
static void echo_message(void *priv, const void *data, size_t size)
{
	u64 number = atomic64_read(&nr_returned);

	if (size < sizeof(number) || memcmp(data, &number, sizeof(number)) ||
	    memchr_inv(data + sizeof(number), (u8)number, size - sizeof(number)))
		atomic_inc(&nr_damaged);
	smp_mb__before_atomic(); /* whoever sees it returned also sees the damage */
	atomic64_inc(&nr_returned);
	wake_up(&message_returned);
}

/* What had not come back by now never will. */
static void echo_event(void *priv, enum ibtrs_clt_event event)
{
	if (event != IBTRS_CLT_RESET)
		return;
	atomic_set(&was_reset, true);
	wake_up(&message_returned);
}

static bool all_returned(void)
{
	return atomic64_read_acquire(&nr_returned) >= nr_sent;
}

static int send_messages(u8 *message, unsigned int count, unsigned int size)
{
	int err = 0;

	if (atomic_xchg(&was_reset, false)) {
		atomic64_set(&nr_returned, nr_sent);
		atomic_set(&nr_damaged, 0);
	}
	while (!err && count--) {
		memset(message, (u8)nr_sent, size);
		memcpy(message, &nr_sent, sizeof(nr_sent));
		err = ibtrs_clt_send(session, message, size, true);
		nr_sent += !err;
	}
	if (!err &&
	    wait_event_interruptible(message_returned, all_returned() || atomic_read(&was_reset)))
		err = -EINTR;
	if (!err && atomic_read(&was_reset))
		err = -ECONNRESET;
	return err ?: atomic_xchg(&nr_damaged, 0) ? -EBADMSG : 0;
}

static int echo_messages(unsigned int count, unsigned int size)
{
	u8 *message;
	int err;

	if (size < sizeof(nr_sent) || size > MOST_MESSAGE_BYTES)
		return -EMSGSIZE;
	message = kmalloc(size, GFP_KERNEL);
	if (!message)
		return -ENOMEM;
	err = mutex_lock_interruptible(&messages_mutex);
	if (!err) {
		err = send_messages(message, count, size);
		mutex_unlock(&messages_mutex);
	}
	kfree(message);
	return err;
}

static ssize_t run(int (*echo)(unsigned int, unsigned int), const char *buf, size_t length)
{
	unsigned int count, size;

	if (sscanf(buf, "%u %u", &count, &size) != 2)
		return ibtrs_refuse(-EINVAL, "write <count> <bytes>");
	return echo(count, size) ?: length;
}

static ssize_t requests_store(IBTRS_MODULE_ATTRIBUTE *attribute, struct module_kobject *module,
			      const char *buf, size_t length)
{
	return run(echo_requests, buf, length);
}

static ssize_t messages_store(IBTRS_MODULE_ATTRIBUTE *attribute, struct module_kobject *module,
			      const char *buf, size_t length)
{
	return run(echo_messages, buf, length);
}

static struct module_attribute requests_file = __ATTR_WO(requests);
static struct module_attribute messages_file = __ATTR_WO(messages);
static struct attribute *echo_attrs[] = { &requests_file.attr, &messages_file.attr, NULL };
static const struct attribute_group echo_group = { .attrs = echo_attrs };

static const struct ibtrs_clt_ops echo_ops = {
	.event = echo_event,
	.message = echo_message,
};

static int __init echo_client_init(void)
{
	struct ibtrs_route route;
	struct ibtrs_clt_config config = {
		.name = "echo",
		.tcp_port = ECHO_TCP_PORT,
		.routes = &route,
		.nr_routes = 1,
		.port = port,
		.tag_private_size = sizeof(struct call),
		.ops = &echo_ops,
	};
	char why[IBTRS_WHY_SIZE];
	int err;

	err = ibtrs_parse_route(path, &route);
	if (err)
		return err;
	session = ibtrs_clt_open(&config);
	if (IS_ERR(session))
		return PTR_ERR(session);

	err = ibtrs_clt_wait_connected(session, why, sizeof(why));
	if (err)
		pr_err("cannot connect: %s\n", why);
	else
		err = sysfs_create_group(&THIS_MODULE->mkobj.kobj, &echo_group);
	if (err)
		ibtrs_clt_close(session);
	return err;
}

static void __exit echo_client_exit(void)
{
	sysfs_remove_group(&THIS_MODULE->mkobj.kobj, &echo_group);
	ibtrs_clt_close(session);
}

module_init(echo_client_init);
module_exit(echo_client_exit);

MODULE_DESCRIPTION("IBTRS sample: an echo client");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
