"""PlatformIO's build script for this platform. It runs inside SCons."""

import os
from pathlib import Path

from platformio.public import list_serial_ports
from SCons.Script import DefaultEnvironment  # type: ignore[import-untyped]

env = DefaultEnvironment()
env.CacheDir(os.environ["RIGLOOP_OBJECT_CACHE"])
board = env.BoardConfig()
is_avr = board.get("build.mcu").startswith("atmega")
tools = "avr-" if is_avr else "arm-none-eabi-"

if is_avr:
    machine = ["-mmcu=$BOARD_MCU"]
    # The linker would refuse an image that is too large without saying by how much.
    room = ["-Wl,--defsym=__TEXT_REGION_LENGTH__=4M", "-Wl,--defsym=__DATA_REGION_LENGTH__=0xFE00"]
    env.Append(CCFLAGS=["-Os"], LINKFLAGS=[*room, "-Wl,--relax"], CPPDEFINES=[("F_CPU", "$BOARD_F_CPU")])
else:
    has_fpu = board.get("build.mcu") == "cortex-m4"
    machine = ["-mcpu=$BOARD_MCU", "-mthumb", *["-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"] * has_fpu]
    script = Path(env.PioPlatform().get_dir(), "builder", "m4.ld")
    room = [
        f"-Wl,--defsym=__flash_bytes={board.get('upload.maximum_size')}",
        f"-Wl,--defsym=__ram_bytes={board.get('upload.maximum_ram_size')}",
    ]
    env.Append(CCFLAGS=["-O2"], LINKFLAGS=[*room, "-nostartfiles", "--specs=nano.specs", "-T", str(script)])

env.Replace(
    AR=f"{tools}ar",
    AS=f"{tools}as",
    CC=f"{tools}gcc",
    CXX=f"{tools}g++",
    LINK=f"{tools}gcc",
    RANLIB=f"{tools}ranlib",
    PROGNAME="firmware",
    PROGSUFFIX=".elf",
)
env.Append(
    ASPPFLAGS=[*machine, "-x", "assembler-with-cpp"],
    CCFLAGS=[*machine, "-ffunction-sections", "-fdata-sections"],
    CFLAGS=["-std=gnu11"],
    CXXFLAGS=["-std=gnu++11", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"],
    LINKFLAGS=[*machine, "-Wl,--gc-sections"],
    LIBS=["m"],
)


def enter_bootloader(**_: object) -> None:
    """A Leonardo does when its port is opened at 1200 baud, and may come back as another port."""
    before = list_serial_ports()
    env.TouchSerialPort("$UPLOAD_PORT", 1200)
    env.Replace(UPLOAD_PORT=env.WaitForNewSerialPort(before))


program = env.BuildProgram()
env.Default(program)

if is_avr:
    image = env.Command("$BUILD_DIR/firmware.hex", program, "avr-objcopy -O ihex -R .eeprom $SOURCE $TARGET")
    upload = (
        'avrdude -p $BOARD_MCU -c $UPLOAD_PROTOCOL -b $UPLOAD_SPEED -P "$UPLOAD_PORT" -D -U flash:w:$SOURCE:i'
    )
    env.Default(image)
    steps = [enter_bootloader, upload] if board.get("upload.protocol") == "avr109" else [upload]
    env.AlwaysBuild(env.Alias("upload", image, steps))
