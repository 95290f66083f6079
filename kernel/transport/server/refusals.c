// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_core/server/: whom the server has turned away, and its memory budget. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "path.h"
#include "transport/common/refusal.h"

/* A client tries again every few seconds, so one refusal stands for this long. */
#define NEWS_JIFFIES	(60 * HZ)
#define NR_RECENT	16

static const struct {
	const char *name;
	bool passes;			/* by itself, at the client's next attempt */
	const char *words;		/* where the client's would mislead here */
} verdicts[IBTRS_NR_VERDICTS] = {
	[IBTRS_BAD_VERSION]		= { "bad_version" },
	[IBTRS_MALFORMED]		= { "malformed" },
	[IBTRS_TRY_AGAIN]		= { "try_again", true },
	[IBTRS_TOO_MANY_SESSIONS]	= { "too_many_sessions" },
	[IBTRS_TOO_MANY_PATHS]		= { "too_many_paths" },
	[IBTRS_SESSION_GONE]		= { "session_gone", true },
	[IBTRS_DUPLICATE_PATH]		= { "duplicate_path", true,
					    "an earlier path between its addresses is still here" },
	[IBTRS_NOT_ALLOWED]		= { "not_allowed" },
	[IBTRS_STALE_ATTEMPT]		= { "stale_attempt", true },
	[IBTRS_BUDGET_USED_UP]		= { "memory_limit" },
	[IBTRS_SHARE_USED_UP]		= { "address_limit" },
	[IBTRS_NO_KEY]			= { "no_key", false,
					    "it asks for this host's key, and none is loaded" },
	[IBTRS_WRONG_KEY]		= { "wrong_key", false,
					    "it was given another key than this host's" },
	[IBTRS_NOT_TRUSTED]		= { "not_trusted" },
};

struct recent_refusal {
	union ibtrs_addr src;
	enum ibtrs_verdict verdict;
	u64 news_again;
};

/* Guards all that follows. It is taken last. */
static DEFINE_MUTEX(refusals_mutex);
static u64 counts[IBTRS_NR_VERDICTS];
static struct recent_refusal recent[NR_RECENT];
static unsigned int oldest;
static char last[IBTRS_ADDR_TEXT_SIZE + IBTRS_WIRE_WHY_SIZE + 16];
static u64 last_until;

static struct kobject *folder;

static bool is_news(const union ibtrs_addr *src, enum ibtrs_verdict verdict)
{
	u64 now = get_jiffies_64();
	unsigned int i;

	for (i = 0; i < NR_RECENT; i++) {
		if (recent[i].verdict == verdict && ibtrs_addr_equal(&recent[i].src, src) &&
		    time_before64(now, recent[i].news_again))
			return false;
	}
	recent[oldest++ % NR_RECENT] = (struct recent_refusal){ *src, verdict, now + NEWS_JIFFIES };
	return true;
}

static void send_uevent(void)
{
	char *variables[2] = {};

	variables[0] = kasprintf(GFP_KERNEL, "IBTRS_REASON=%s", last);
	if (variables[0])
		kobject_uevent_env(folder, KOBJ_CHANGE, variables);
	kfree(variables[0]);
}

/* @why may be NULL or empty, for the verdict's usual words. */
void ibtrs_srv_note_refusal(const union ibtrs_addr *src, enum ibtrs_verdict verdict,
			    const char *why)
{
	static DEFINE_RATELIMIT_STATE(limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);
	char addr[IBTRS_ADDR_TEXT_SIZE];
	bool tell;

	ibtrs_format_addr(src, addr);
	why = why && *why ? why : verdicts[verdict].words ?: ibtrs_verdict_text(verdict);
	mutex_lock(&refusals_mutex);
	counts[verdict]++;
	tell = is_news(src, verdict) && __ratelimit(&limit);
	if (!verdicts[verdict].passes) {
		scnprintf(last, sizeof(last), "%s is refused: %s", addr, why);
		last_until = get_jiffies_64() + NEWS_JIFFIES;
	}
	if (tell && verdicts[verdict].passes) {
		pr_info("%s is refused for now: %s\n", addr, why);
	} else if (tell) {
		pr_warn("%s\n", last);
		send_uevent();
	}
	mutex_unlock(&refusals_mutex);
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	int length;

	mutex_lock(&refusals_mutex);
	if (time_before64(get_jiffies_64(), last_until))
		length = sysfs_emit(buf, "refusing: %s\n", last);
	else
		length = sysfs_emit(buf, "running\n");
	mutex_unlock(&refusals_mutex);
	return length;
}

static ssize_t refusals_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum ibtrs_verdict verdict;
	int length = 0;

	mutex_lock(&refusals_mutex);
	for (verdict = IBTRS_ACCEPTED + 1; verdict < IBTRS_NR_VERDICTS; verdict++)
		length += sysfs_emit_at(buf, length, "%s %llu\n", verdicts[verdict].name,
					counts[verdict]);
	mutex_unlock(&refusals_mutex);
	return length;
}

IBTRS_SHOW(memory_used, "%llu", ibtrs_srv_budget_used())
IBTRS_SHOW(memory_limit, "%llu", ibtrs_srv_budget())
IBTRS_SHOW(address_limit, "%llu", ibtrs_srv_share_limit())

static struct attribute *folder_attrs[] = {
	IBTRS_FILE_RO(address_limit),
	IBTRS_FILE_RO(memory_limit),
	IBTRS_FILE_RO(memory_used),
	IBTRS_FILE_RO(refusals),
	IBTRS_FILE_RO(state),
	NULL
};
ATTRIBUTE_GROUPS(folder);

static void release_folder(struct kobject *kobj)
{
	kfree(kobj);
}

static const struct kobj_type folder_type = {
	.release = release_folder,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = folder_groups,
};

int ibtrs_srv_refusals_module_init(void)
{
	int err;

	folder = kzalloc(sizeof(*folder), GFP_KERNEL);
	if (!folder)
		return -ENOMEM;
	folder->kset = ibtrs_srv_kset;
	err = kobject_init_and_add(folder, &folder_type, ibtrs_core_dir, "server");
	if (err)
		kobject_put(folder);
	return err;
}

void ibtrs_srv_refusals_module_exit(void)
{
	kobject_put(folder);
}
