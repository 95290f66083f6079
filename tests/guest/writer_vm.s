# SPDX-License-Identifier: GPL-2.0
# The boot sector of a virtual machine that counts on its disk. Each round reads the last number
# back and writes the next. It prints a dot on the debug port, or an E if anything is wrong.
	.code16
	.set BUFFER, 0x8000
	xor %ax, %ax
	mov %ax, %ds
	mov %ax, %es
	xor %esi, %esi
round:
	movl $-1, BUFFER
	mov $0x0201, %ax
	call disk
	cmp BUFFER, %esi
	jne fail
	inc %esi
	mov %esi, BUFFER
	mov $0x0301, %ax
	call disk
	mov $'.', %al
	out %al, $0xe9
	jmp round

# The BIOS reads or writes the second sector, as %ax says.
disk:
	mov $BUFFER, %bx
	mov $2, %cx
	mov $0x80, %dx
	int $0x13
	jc fail
	ret

fail:
	mov $'E', %al
	out %al, $0xe9
	jmp .

	.org 510
	.word 0xaa55
