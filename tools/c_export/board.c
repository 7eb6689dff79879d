/* Just enough for QEMU's MPS2 board with a Cortex-M4: start, count instructions, measure the stack
 * and print. "job.h" has `start()`, `call(i)`, CALLS, and the floats `answers`. */

#include <stdint.h>
#include <string.h>

#include "job.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSORS REGISTER(0xE000ED88)
#define TICK_CONTROL REGISTER(0xE000E010)
#define TICK_RELOAD REGISTER(0xE000E014)
#define TICK_VALUE REGISTER(0xE000E018)

enum { PRINT = 0x04, EXIT = 0x18, FINISHED = 0x20026, PAINT = 0x5AA5C33C, PAINTED = 0x8000 };
extern uint32_t stack_top[], data_start[], data_end[], data_image[], bss_start[], bss_end[];

static void ask_host(uint32_t request, const void *argument) {
    register uint32_t r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(uint32_t word) {
    char text[10] = "00000000\n";
    for (int i = 0; i < 8; i++) text[7 - i] = "0123456789abcdef"[word >> 4 * i & 15];
    ask_host(PRINT, text);
}

/* With -icount, the timer counts instructions. A loop of a million gives its rate. */
static uint32_t ticks_in_a_million(void) {
    uint32_t turns = 500000, before = TICK_VALUE;
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(turns) : : "cc");
    return (before - TICK_VALUE) & 0xFFFFFF;
}

__attribute__((noinline)) static void measure(void) {
    volatile uint32_t *top, *lowest;
    uint32_t ticks = 0;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (lowest = top - PAINTED; lowest < top; lowest++) *lowest = PAINT;
    start();
    for (int i = 0; i < CALLS; i++) {
        const uint32_t before = TICK_VALUE;
        call(i);
        if (i >= CALLS / 2) ticks += (before - TICK_VALUE) & 0xFFFFFF; /* Once windows are full. */
    }
    for (lowest = top - PAINTED; *lowest == PAINT;) lowest++;
    print(ticks_in_a_million());
    print(ticks);
    print((uint32_t)(top - lowest) * 4);
    print(sizeof state);
    for (size_t i = 0; i < sizeof answers / 4; i++) {
        uint32_t bits;
        memcpy(&bits, answers + i, 4);
        print(bits);
    }
}

void on_reset(void) {
    COPROCESSORS |= 0xF << 20; /* Turns the floating-point unit on. */
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_image, (size_t)(data_end - data_start) * 4);
    memset(bss_start, 0, (size_t)(bss_end - bss_start) * 4);
    TICK_RELOAD = 0xFFFFFF;
    TICK_CONTROL = 5;
    measure();
    ask_host(EXIT, (const void *)FINISHED);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void);
} vectors = {stack_top, on_reset};
