// SPDX-License-Identifier: GPL-2.0
/* A small message is one allocation. A large one has single pages, so that a poll can get them. */
#include <linux/slab.h>

#include "message.h"

static unsigned int pages_for(u32 size)
{
	return size > PAGE_SIZE - sizeof(struct irds_message) ? DIV_ROUND_UP(size, PAGE_SIZE) : 0;
}

static void free_first_pages(struct irds_message *message, unsigned int count)
{
	while (count)
		free_page((unsigned long)message->pages[--count]);
	kfree(message);
}

/* Its data is not initialised. */
struct irds_message *irds_message_new(u8 type, u32 size, gfp_t gfp)
{
	unsigned int i, count = pages_for(size);
	struct irds_message *message;

	gfp |= __GFP_NOWARN;
	message = kmalloc(count ? struct_size(message, pages, count) :
				  struct_size(message, bytes, size), gfp);
	if (!message)
		return NULL;
	memset(message, 0, sizeof(*message));
	message->type = type;
	message->head.size = size;

	for (i = 0; i < count; i++) {
		message->pages[i] = (void *)__get_free_page(gfp);
		if (!message->pages[i]) {
			free_first_pages(message, i);
			return NULL;
		}
	}
	return message;
}

void irds_message_free(struct irds_message *message)
{
	if (message)
		free_first_pages(message, pages_for(message->head.size));
}

/* Where the data at @offset is, and how much of the @left bytes lies there in one piece. */
static void *piece_at(struct irds_message *message, u32 offset, u32 left, u32 *length)
{
	*length = min_t(u32, left, PAGE_SIZE - offset_in_page(offset));
	if (!pages_for(message->head.size))
		return message->bytes + offset;
	return message->pages[offset / PAGE_SIZE] + offset_in_page(offset);
}

void irds_message_write(struct irds_message *message, u32 offset, const void *from, u32 size)
{
	u32 done, length;

	for (done = 0; done < size; done += length) {
		void *piece = piece_at(message, offset + done, size - done, &length);

		memcpy(piece, from + done, length);
	}
}

void irds_message_read(struct irds_message *message, u32 offset, void *to, u32 size)
{
	u32 done, length;

	for (done = 0; done < size; done += length) {
		void *piece = piece_at(message, offset + done, size - done, &length);

		memcpy(to + done, piece, length);
	}
}

int irds_message_from_user(struct irds_message *message, struct iov_iter *from)
{
	u32 done, length;

	for (done = 0; done < message->head.size; done += length) {
		void *piece = piece_at(message, done, message->head.size - done, &length);

		if (copy_from_iter(piece, length, from) != length)
			return -EFAULT;
	}
	return 0;
}

int irds_message_to_user(struct irds_message *message, struct iov_iter *to, u32 size)
{
	u32 done, length;

	for (done = 0; done < size; done += length) {
		void *piece = piece_at(message, done, size - done, &length);

		if (copy_to_iter(piece, length, to) != length)
			return -EFAULT;
	}
	return 0;
}
