// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/export.h>
#include <linux/inet.h>
#include <net/ipv6.h>
#include <net/net_namespace.h>
#include <rdma/rdma_cm.h>

#include <ibtrs/text.h>

#include "address.h"
#include "compat/kernel.h"

#define PREFIX_RULE		"ip:<IPv4|IPv6> or gid:<GID>"
#define ADDRESS_RULE		PREFIX_RULE "[%<P_Key>], or tcp:<IPv4|IPv6>"
#define PKEY_FULL_MEMBER	0x8000

/**
 * ibtrs_addr_mark_tcp() - make an IP address one that is reached by TCP
 * @addr: the address. Any other kind stays as it is.
 */
void ibtrs_addr_mark_tcp(union ibtrs_addr *addr)
{
	struct sockaddr_in6 ip = addr->in6;

	if (addr->sa.sa_family != AF_INET && addr->sa.sa_family != AF_INET6)
		return;
	addr->tcp.family = IBTRS_AF_TCP;
	addr->tcp.ip = ip;
}
EXPORT_SYMBOL_GPL(ibtrs_addr_mark_tcp);

/**
 * ibtrs_addr_plain() - copy an address without any mark for TCP
 * @addr: the address
 * @plain: the copy
 *
 * Return: @plain.
 */
union ibtrs_addr *ibtrs_addr_plain(const union ibtrs_addr *addr, union ibtrs_addr *plain)
{
	*plain = *addr;
	if (ibtrs_addr_is_tcp(addr))
		plain->in6 = addr->tcp.ip;
	return plain;
}
EXPORT_SYMBOL_GPL(ibtrs_addr_plain);

static const void *address_bytes(const union ibtrs_addr *addr, unsigned int *bits)
{
	*bits = 128;
	switch (addr->sa.sa_family) {
	case AF_INET:
		*bits = 32;
		return &addr->in.sin_addr;
	case AF_INET6:
		return &addr->in6.sin6_addr;
	case AF_IB:
		return &addr->ib.sib_addr;
	default:
		*bits = 0;
		return addr;
	}
}

/* Always as a full member's, which the kernel also matches to a limited one. 0 is the default. */
static u16 pkey_of(const union ibtrs_addr *addr)
{
	return (be16_to_cpu(addr->ib.sib_pkey) ?: IB_DEFAULT_PKEY_FULL) | PKEY_FULL_MEMBER;
}

static bool parse_gid(const char *text, union ibtrs_addr *addr)
{
	const char *end;
	u16 pkey;

	addr->ib.sib_family = AF_IB;
	if (!in6_pton(text, -1, addr->ib.sib_addr.sib_raw, '%', &end))
		return false;
	if (!*end)
		return true;
	if (*end != '%' || kstrtou16(end + 1, 16, &pkey) || !(pkey & ~PKEY_FULL_MEMBER))
		return false;
	addr->ib.sib_pkey = cpu_to_be16(pkey);
	return true;
}

/* A path lies in one partition, which either end may name. */
static bool share_pkey(union ibtrs_addr *src, union ibtrs_addr *dst)
{
	src->ib.sib_pkey = src->ib.sib_pkey ?: dst->ib.sib_pkey;
	dst->ib.sib_pkey = dst->ib.sib_pkey ?: src->ib.sib_pkey;
	return pkey_of(src) == pkey_of(dst);
}

static bool parse_ip(const char *text, union ibtrs_addr *addr)
{
	struct sockaddr_storage parsed = {};

	if (!*text || inet_pton_with_scope(&init_net, AF_UNSPEC, text, NULL, &parsed))
		return false;
	memcpy(addr, &parsed, sizeof(*addr));

	/* Peers see such an address as IPv4, so that is how it must compare. */
	if (addr->sa.sa_family == AF_INET6 && ipv6_addr_v4mapped(&addr->in6.sin6_addr)) {
		__be32 ipv4 = addr->in6.sin6_addr.s6_addr32[3];

		memset(addr, 0, sizeof(*addr));
		addr->in.sin_family = AF_INET;
		addr->in.sin_addr.s_addr = ipv4;
	}
	return true;
}

static bool parse_addr(const char *start, size_t length, union ibtrs_addr *addr)
{
	char text[IBTRS_ADDR_TEXT_SIZE + IFNAMSIZ];
	const char *zone;

	memset(addr, 0, sizeof(*addr));
	if (length >= sizeof(text))
		return false;
	strscpy(text, start, length + 1);
	if (str_has_prefix(text, "gid:"))
		return parse_gid(text + strlen("gid:"), addr);
	if (!parse_ip(text + str_has_prefix(text, "ip:"), addr))
		return false;

	/* The kernel's parser passes over a zone that the address cannot have. */
	zone = strchr(text, '%');
	return !zone || (addr->sa.sa_family == AF_INET6 && addr->in6.sin6_scope_id);
}

/* Either end of a path may say that it is TCP's. */
static bool parse_end(const char *start, size_t length, union ibtrs_addr *addr, bool *tcp)
{
	size_t marked = str_has_prefix(start, "tcp:");

	*tcp |= !!marked;
	return parse_addr(start + marked, length - marked, addr) &&
	       !(marked && addr->sa.sa_family == AF_IB);
}

static bool is_wildcard(const union ibtrs_addr *addr)
{
	unsigned int bits;
	const void *bytes = address_bytes(addr, &bits);

	return !memchr_inv(bytes, 0, bits / BITS_PER_BYTE);
}

/**
 * ibtrs_parse_route() - parse "[<source>,]<destination>", where @ may stand for the comma
 * @text: printable text
 * @route: the result
 *
 * Return: 0, or -EINVAL after logging why.
 */
int ibtrs_parse_route(const char *text, struct ibtrs_route *route)
{
	const char *comma = strpbrk(text, ",@");
	const char *dst = comma ? comma + 1 : text;
	bool tcp = false;

	memset(route, 0, sizeof(*route));
	if ((comma && !parse_end(text, comma - text, &route->src, &tcp)) ||
	    !parse_end(dst, strlen(dst), &route->dst, &tcp))
		return ibtrs_refuse(-EINVAL,
				    "\"%.140s\" is not a path; use [<source>,]<destination>, each %s",
				    text, ADDRESS_RULE);
	if (is_wildcard(&route->dst) || (comma && is_wildcard(&route->src)))
		return ibtrs_refuse(-EINVAL, "path %s has a wildcard; name one address", text);
	if (comma && route->src.sa.sa_family != route->dst.sa.sa_family)
		return ibtrs_refuse(-EINVAL,
				    "path %s mixes address families; use one for both ends",
				    text);
	if (route->src.sa.sa_family == AF_IB && !share_pkey(&route->src, &route->dst))
		return ibtrs_refuse(-EINVAL, "path %s has two P_Keys; use one for both ends", text);
	if (tcp) {
		ibtrs_addr_mark_tcp(&route->src);
		ibtrs_addr_mark_tcp(&route->dst);
	}
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_route);

/**
 * ibtrs_parse_prefix() - parse "<address>[/<bits>]"
 * @text: printable text
 * @prefix: the result. Without a length it holds one address.
 *
 * Return: 0, or -EINVAL after logging why.
 */
int ibtrs_parse_prefix(const char *text, struct ibtrs_prefix *prefix)
{
	const char *slash = strchrnul(text, '/');
	unsigned int max_bits;

	if (strchr(text, '%') || !parse_addr(text, slash - text, &prefix->base))
		return ibtrs_refuse(-EINVAL,
				    "\"%.80s\" is not a prefix; use <address>[/<bits>], with %s",
				    text, PREFIX_RULE);
	address_bytes(&prefix->base, &max_bits);
	prefix->bits = max_bits;
	if (*slash && (kstrtouint(slash + 1, 10, &prefix->bits) || prefix->bits > max_bits))
		return ibtrs_refuse(-EINVAL, "prefix \"%.80s\" needs a length from 0 to %u", text,
				    max_bits);
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_prefix);

/**
 * ibtrs_format_addr() - write an address as sysfs shows it
 * @addr: the address. None gives empty text.
 * @text: the buffer
 *
 * Return: @text.
 */
const char *ibtrs_format_addr(const union ibtrs_addr *addr, char text[IBTRS_ADDR_TEXT_SIZE])
{
	const char *kind = ibtrs_addr_is_tcp(addr) ? "tcp" : "ip";
	union ibtrs_addr plain;

	addr = ibtrs_addr_plain(addr, &plain);
	if (addr->sa.sa_family == AF_IB && pkey_of(addr) != IB_DEFAULT_PKEY_FULL)
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "gid:%pI6%%%04x", addr->ib.sib_addr.sib_raw,
			 pkey_of(addr));
	else if (addr->sa.sa_family == AF_IB)
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "gid:%pI6", addr->ib.sib_addr.sib_raw);
	else if (addr->sa.sa_family == AF_INET6 && addr->in6.sin6_scope_id)
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "%s:%pI6c%%%u", kind, &addr->in6.sin6_addr,
			 addr->in6.sin6_scope_id);
	else if (addr->sa.sa_family != AF_UNSPEC)
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "%s:%pISc", kind, addr);
	else
		*text = '\0';
	return text;
}
EXPORT_SYMBOL_GPL(ibtrs_format_addr);

/**
 * ibtrs_format_prefix() - write a prefix in CIDR form, after "gid:" if it is one
 * @prefix: the prefix
 * @text: the buffer
 *
 * Return: @text.
 */
const char *ibtrs_format_prefix(const struct ibtrs_prefix *prefix, char text[IBTRS_ADDR_TEXT_SIZE])
{
	if (prefix->base.sa.sa_family == AF_IB)
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "gid:%pI6c/%u",
			 prefix->base.ib.sib_addr.sib_raw, prefix->bits);
	else
		snprintf(text, IBTRS_ADDR_TEXT_SIZE, "%pISc/%u", &prefix->base, prefix->bits);
	return text;
}
EXPORT_SYMBOL_GPL(ibtrs_format_prefix);

/**
 * ibtrs_prefix_contains() - whether an address lies within a prefix of its own family
 * @prefix: the prefix
 * @addr: the address, which counts without its mark for TCP
 *
 * Return: true if it does.
 */
bool ibtrs_prefix_contains(const struct ibtrs_prefix *prefix, const union ibtrs_addr *addr)
{
	unsigned int whole = prefix->bits / BITS_PER_BYTE;
	unsigned int rest = prefix->bits % BITS_PER_BYTE;
	union ibtrs_addr plain;
	unsigned int bits;
	const u8 *a = address_bytes(&prefix->base, &bits);
	const u8 *b = address_bytes(ibtrs_addr_plain(addr, &plain), &bits);

	if (prefix->base.sa.sa_family != plain.sa.sa_family || memcmp(a, b, whole))
		return false;
	return !rest || !((a[whole] ^ b[whole]) >> (BITS_PER_BYTE - rest));
}
EXPORT_SYMBOL_GPL(ibtrs_prefix_contains);

/**
 * ibtrs_addr_equal() - compare addresses, without their ports
 * @a: one
 * @b: the other
 *
 * Return: true if they are the same.
 */
bool ibtrs_addr_equal(const union ibtrs_addr *a, const union ibtrs_addr *b)
{
	struct ibtrs_prefix only;
	union ibtrs_addr other;

	address_bytes(ibtrs_addr_plain(a, &only.base), &only.bits);
	ibtrs_addr_plain(b, &other);
	return a->sa.sa_family == b->sa.sa_family && ibtrs_prefix_contains(&only, b) &&
	       (other.sa.sa_family != AF_IB || pkey_of(a) == pkey_of(b)) &&
	       (other.sa.sa_family != AF_INET6 ||
		only.base.in6.sin6_scope_id == other.in6.sin6_scope_id);
}
EXPORT_SYMBOL_GPL(ibtrs_addr_equal);

void ibtrs_addr_set_port(union ibtrs_addr *addr, u16 port)
{
	switch (addr->sa.sa_family) {
	case AF_INET:
		addr->in.sin_port = htons(port);
		break;
	case AF_INET6:
		addr->in6.sin6_port = htons(port);
		break;
	case AF_IB:
		addr->ib.sib_sid = cpu_to_be64(RDMA_IB_IP_PS_IB | port);
		addr->ib.sib_sid_mask = cpu_to_be64(U64_MAX);
		addr->ib.sib_pkey = cpu_to_be16(pkey_of(addr));
		break;
	}
}
