// SPDX-License-Identifier: GPL-2.0
#include <linux/highmem.h>
#include <linux/module.h>
#include <linux/slab.h>

#include <ibtrs/server.h>

#include "echo.h"

static ushort port = ECHO_PORT;
module_param(port, ushort, 0444);
MODULE_PARM_DESC(port, "The port to listen on (default 1235)");
static bool tcp;
module_param(tcp, bool, 0444);
MODULE_PARM_DESC(tcp, "Whether to listen on TCP port 1245 too (default no)");

struct echo_session {
	struct mutex mutex;	/* guards the rest: requests are served on several CPUs */
	u8 *kept;
	u32 size;
};

static struct ibtrs_srv_listener *listener;

static int echo_open(struct ibtrs_srv_session *session)
{
	struct echo_session *echo = ibtrs_srv_private(session);

	mutex_init(&echo->mutex);
	echo->kept = kvmalloc(IBTRS_MAX_IO_SIZE, GFP_KERNEL);
	return echo->kept ? 0 : -ENOMEM;
}

static void echo_close(struct ibtrs_srv_session *session)
{
	struct echo_session *echo = ibtrs_srv_private(session);

	kvfree(echo->kept);
}

/* Returns how many bytes were copied. */
static u32 exchange(struct echo_session *echo, struct ibtrs_srv_request *request)
{
	u32 done = 0, size;
	struct page *page;

	if (request->dir == IBTRS_WRITE)
		echo->size = request->size;
	size = min(request->size, echo->size);

	ibtrs_srv_for_each_page(page, request) {
		size_t part = min_t(size_t, size - done, PAGE_SIZE);

		if (request->dir == IBTRS_WRITE)
			memcpy_from_page(echo->kept + done, page, 0, part);
		else
			memcpy_to_page(page, 0, echo->kept + done, part);
		done += part;
	}
	return size;
}

static void echo_serve(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch)
{
	struct echo_session *echo = ibtrs_srv_private(session);
	struct ibtrs_srv_request *request;

	mutex_lock(&echo->mutex);
	while ((request = ibtrs_srv_next_request(batch)))
		ibtrs_srv_respond(request, 0, exchange(echo, request));
	mutex_unlock(&echo->mutex);
}

/* Waiting here holds back the acknowledgment, and so slows a client that does not read. */
static void echo_message(struct ibtrs_srv_session *session, const void *data, size_t size)
{
	while (ibtrs_srv_send(session, data, size, true) == -ENOMEM)
		schedule_timeout_idle(HZ / 10);
}

static const struct ibtrs_srv_ops echo_ops = {
	.open = echo_open,
	.close = echo_close,
	.serve = echo_serve,
	.message = echo_message,
};

static int __init echo_server_init(void)
{
	struct ibtrs_srv_config config = {
		.port = port,
		.session_private_size = sizeof(struct echo_session),
		.ops = &echo_ops,
	};
	int err;

	listener = ibtrs_srv_open(&config);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = tcp ? ibtrs_srv_listen_tcp(listener, ECHO_TCP_PORT) : 0;
	if (err)
		ibtrs_srv_close(listener);
	return err;
}

static void __exit echo_server_exit(void)
{
	ibtrs_srv_close(listener);
}

module_init(echo_server_init);
module_exit(echo_server_exit);

MODULE_DESCRIPTION("IBTRS sample: an echo server");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
