/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Bounds-checked reading and writing of little-endian fields.
 *
 * A cursor that runs past its end stays failed and reads zeroes, so a decoder takes every field
 * and checks once. Everything in this folder is pure, and also compiles in user space.
 */
#ifndef IBTRS_WIRE_CURSOR_H
#define IBTRS_WIRE_CURSOR_H

#include <linux/errno.h>
#include <linux/types.h>
#include <asm/byteorder.h>

#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <stdbool.h>
#include <string.h>
#endif

struct ibtrs_cursor {
	__u8 *at;
	size_t left;
	bool overrun;
};

static inline struct ibtrs_cursor ibtrs_cursor(const void *start, size_t size)
{
	struct ibtrs_cursor cursor = { (__u8 *)start, size, false };

	return cursor;
}

/* Returns where the bytes were, or NULL if there are too few. */
static inline __u8 *ibtrs_skip(struct ibtrs_cursor *cursor, size_t size)
{
	__u8 *start = cursor->at;

	if (size > cursor->left) {
		cursor->left = 0;
		cursor->overrun = true;
		return NULL;
	}
	cursor->at += size;
	cursor->left -= size;
	return start;
}

static inline void ibtrs_get_bytes(struct ibtrs_cursor *cursor, void *to, size_t size)
{
	if (size <= cursor->left)
		memcpy(to, cursor->at, size);
	else
		memset(to, 0, size);
	ibtrs_skip(cursor, size);
}

static inline void ibtrs_put_bytes(struct ibtrs_cursor *cursor, const void *from, size_t size)
{
	__u8 *to = ibtrs_skip(cursor, size);

	if (to)
		memcpy(to, from, size);
}

static inline void ibtrs_put_zeroes(struct ibtrs_cursor *cursor, size_t size)
{
	__u8 *to = ibtrs_skip(cursor, size);

	if (to)
		memset(to, 0, size);
}

static inline __u8 ibtrs_get8(struct ibtrs_cursor *cursor)
{
	__u8 value;

	ibtrs_get_bytes(cursor, &value, sizeof(value));
	return value;
}

static inline __u16 ibtrs_get16(struct ibtrs_cursor *cursor)
{
	__le16 value;

	ibtrs_get_bytes(cursor, &value, sizeof(value));
	return __le16_to_cpu(value);
}

static inline __u32 ibtrs_get32(struct ibtrs_cursor *cursor)
{
	__le32 value;

	ibtrs_get_bytes(cursor, &value, sizeof(value));
	return __le32_to_cpu(value);
}

static inline __u64 ibtrs_get64(struct ibtrs_cursor *cursor)
{
	__le64 value;

	ibtrs_get_bytes(cursor, &value, sizeof(value));
	return __le64_to_cpu(value);
}

static inline void ibtrs_put8(struct ibtrs_cursor *cursor, __u8 value)
{
	ibtrs_put_bytes(cursor, &value, sizeof(value));
}

static inline void ibtrs_put16(struct ibtrs_cursor *cursor, __u16 value)
{
	__le16 little = __cpu_to_le16(value);

	ibtrs_put_bytes(cursor, &little, sizeof(little));
}

static inline void ibtrs_put32(struct ibtrs_cursor *cursor, __u32 value)
{
	__le32 little = __cpu_to_le32(value);

	ibtrs_put_bytes(cursor, &little, sizeof(little));
}

static inline void ibtrs_put64(struct ibtrs_cursor *cursor, __u64 value)
{
	__le64 little = __cpu_to_le64(value);

	ibtrs_put_bytes(cursor, &little, sizeof(little));
}

/* Text is a length byte and that many bytes, none of them zero. @size counts the terminator. */
static inline void ibtrs_get_text(struct ibtrs_cursor *cursor, char *to, size_t size)
{
	size_t length = ibtrs_get8(cursor);
	const __u8 *from = ibtrs_skip(cursor, length);

	memset(to, 0, size);
	if (!from || length >= size || memchr(from, 0, length))
		cursor->overrun = true;
	else
		memcpy(to, from, length);
}

static inline void ibtrs_put_text(struct ibtrs_cursor *cursor, const char *text)
{
	__u8 length = (__u8)strlen(text);

	ibtrs_put8(cursor, length);
	ibtrs_put_bytes(cursor, text, length);
}

/* Version 1.0 let any bytes follow its fields, so what 1.1 adds there begins with this. */
#define IBTRS_ADDITION_MARK	0x312e3176
#define IBTRS_ADDITION_SIZE	4

static inline void ibtrs_put_addition(struct ibtrs_cursor *cursor)
{
	ibtrs_put32(cursor, IBTRS_ADDITION_MARK);
}

static inline bool ibtrs_get_addition(struct ibtrs_cursor *cursor)
{
	return ibtrs_get32(cursor) == IBTRS_ADDITION_MARK;
}

#endif
