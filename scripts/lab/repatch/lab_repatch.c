// SPDX-License-Identifier: GPL-2.0
/*
 * Lets an x86 guest patch its own code while its CPUs are emulated in parallel.
 *
 * QEMU drops its translation of some code just before a write to it, not after. Another CPU can
 * translate the old bytes in between, and keep them. The kernel's last step in a patch replaces a
 * breakpoint, so that CPU goes on hitting a breakpoint that is no longer there, which is an oops.
 * This module has the code translated again, and the CPU try once more.
 */
#include <linux/kdebug.h>
#include <linux/module.h>

#include <asm/special_insns.h>
#include <asm/text-patching.h>

/* A breakpoint that is there may be the next patch's, which the kernel claims at a later try. */
#define MOST_TRIES 16

static DEFINE_PER_CPU(unsigned int, tries);

/* Any write will do. The kernel's own setter would not let write protection be turned off. */
static void drop_translation(u8 *code)
{
	unsigned long cr0 = read_cr0();

	asm volatile("mov %0, %%cr0" : : "r"(cr0 & ~X86_CR0_WP) : "memory");
	asm volatile("lock orb $0, %0" : "+m"(*code) : : "memory");
	asm volatile("mov %0, %%cr0" : : "r"(cr0) : "memory");
}

static int on_trap(struct notifier_block *block, unsigned long reason, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	u8 *code;

	if (reason != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	code = (u8 *)regs->ip - INT3_INSN_SIZE;
	if (READ_ONCE(*code) != INT3_INSN_OPCODE)
		this_cpu_write(tries, 0);
	else if (this_cpu_inc_return(tries) > MOST_TRIES)
		return NOTIFY_DONE;
	drop_translation(code);
	regs->ip = (unsigned long)code;
	return NOTIFY_STOP;
}

static struct notifier_block trap_notifier = { .notifier_call = on_trap };

static int __init repatch_init(void)
{
	return register_die_notifier(&trap_notifier);
}
module_init(repatch_init);

MODULE_DESCRIPTION("Retries breakpoints that only QEMU's translation still has, for the IBTRS lab");
MODULE_LICENSE("GPL");
