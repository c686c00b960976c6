// A 64 KiB ROM that takes the place of a BIOS and a boot loader. Bochs has already loaded the
// uncompressed kernel and the initramfs, so this only enters the kernel by the PVH boot protocol.
//
// tools/emulate_avx512.sh defines KERNEL, KERNEL_ENTRY, COMMAND_LINE, INITRAMFS, INITRAMFS_BYTES
// and MEMORY_BYTES.

#define ADDRESS(label) (0xf0000 + label - rom)

        .code16
rom:
        cli
        lgdtl   %cs:(gdt_pointer - rom)
        mov     $0x11, %eax             // protected mode, caches on
        mov     %eax, %cr0
        ljmpl   $8, $ADDRESS(protected_mode)

        .code32
protected_mode:
        mov     $16, %eax
        mov     %eax, %ds
        mov     %eax, %es
        mov     %eax, %ss

        // Bochs 2.7 loads a RAM image as one run of host memory, but hands that memory to guest
        // addresses in order of first use. Touching the image in order makes the two agree.
        mov     $KERNEL, %esi
1:      mov     (%esi), %eax
        mov     %eax, (%esi)
        add     $0x1000, %esi
        cmp     $(INITRAMFS + INITRAMFS_BYTES), %esi
        jb      1b

        mov     $ADDRESS(start_info), %ebx
        mov     $KERNEL_ENTRY, %eax
        jmp     *%eax

        .balign 8
gdt:    .quad   0, 0x00cf9b000000ffff, 0x00cf93000000ffff       // null, flat code, flat data
gdt_pointer:
        .word   gdt_pointer - gdt - 1
        .long   ADDRESS(gdt)

        .balign 8
start_info:
        .long   0x336ec578, 1, 0, 1     // magic, version, flags, modules
        .long   ADDRESS(module), 0
        .long   ADDRESS(command_line), 0
        .quad   0                       // no ACPI tables
        .long   ADDRESS(memory_map), 0
        .long   2, 0                    // entries in the map
module: .quad   INITRAMFS, INITRAMFS_BYTES, 0, 0
memory_map:                             // start, size, 1 for RAM
        .quad   0, 0x9f000, 1
        .quad   0x100000, MEMORY_BYTES - 0x100000, 1
command_line:
        .asciz  COMMAND_LINE

        .code16
        .org    0xfff0                  // the reset vector
        ljmp    $0xf000, $0
        .org    0x10000
