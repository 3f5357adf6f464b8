/* At an STM32's addresses, with the sizes that the build gives. */
MEMORY
{
    flash (rx) : ORIGIN = 0x08000000, LENGTH = __flash_bytes
    ram (rwx) : ORIGIN = 0x20000000, LENGTH = __ram_bytes
}

ENTRY(rl_on_reset)

SECTIONS
{
    .text : {
        KEEP(*(.vectors))
        *(.text* .rodata*)
        . = ALIGN(4);
        __init_array_start = .;
        KEEP(*(SORT(.init_array*)))
        __init_array_end = .;
    } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : ALIGN(4) { __data_start = .; *(.data*) __data_end = .; } > ram AT > flash
    .bss (NOLOAD) : { __bss_start = .; *(.bss* COMMON) __bss_end = .; } > ram
    .noinit (NOLOAD) : { *(rl_kept) . = ALIGN(4); __heap_start = .; } > ram
    __data_load = LOADADDR(.data);
    __stack_top = ORIGIN(ram) + LENGTH(ram);
}
