// The exported dlsym and dlopen.
//
// glibc reads the return address to learn who is asking: RTLD_NEXT, RTLD_DEFAULT, $ORIGIN and
// RUNPATH all depend on it. So these ask a router which function should answer, and jump there with
// the caller's arguments and return address as they came.

#if defined(__x86_64__)
#define BASE_VERSION GLIBC_2.2.5
.macro route router
        endbr64
        push %rdi
        .cfi_adjust_cfa_offset 8
        push %rsi
        .cfi_adjust_cfa_offset 8
        push %rax  // Aligns the stack.
        .cfi_adjust_cfa_offset 8
        call \router
        pop %rsi
        .cfi_adjust_cfa_offset -8
        pop %rsi
        .cfi_adjust_cfa_offset -8
        pop %rdi
        .cfi_adjust_cfa_offset -8
        jmp *%rax
.endm
#elif defined(__aarch64__)
#define BASE_VERSION GLIBC_2.17
.macro route router
        hint #34  // bti c
        stp x29, x30, [sp, #-32]!
        .cfi_adjust_cfa_offset 32
        .cfi_rel_offset x29, 0
        .cfi_rel_offset x30, 8
        stp x0, x1, [sp, #16]
        bl \router
        mov x16, x0
        ldp x0, x1, [sp, #16]
        ldp x29, x30, [sp], #32
        .cfi_adjust_cfa_offset -32
        .cfi_restore x29
        .cfi_restore x30
        br x16
.endm
#else
#error "tranche runs on x86-64 and aarch64"
#endif

// Both versions, since programs and other preloaded tools may ask for either.
.macro stub name, router
        .text
        .globl tranche_old_\name, tranche_new_\name
        .type tranche_old_\name, %function
        .type tranche_new_\name, %function
        .symver tranche_old_\name, \name@BASE_VERSION
        .symver tranche_new_\name, \name@@GLIBC_2.34
        .p2align 4
tranche_old_\name:
tranche_new_\name:
        .cfi_startproc
        route \router
        .cfi_endproc
        .size tranche_old_\name, . - tranche_old_\name
        .size tranche_new_\name, . - tranche_new_\name
.endm

stub dlsym, trancheRouteDlsym
stub dlopen, trancheRouteDlopen

.section .note.GNU-stack, "", %progbits
