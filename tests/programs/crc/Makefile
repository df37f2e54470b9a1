# The README's example, with its source beside it for `tcmd probe --source=./ -L main`.
SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))../../../examples/crc_random.c

# The kernel cannot probe Thumb code, which is the ARM compiler's default.
INSTRUCTION_SET := $(if $(filter arm armv7,$(ARCH)),-marm)

$(OUT)/crc_random: $(SOURCE)
	cp $< $(OUT)/crc_random.c
	cd $(OUT) && $(CC) -g3 $(INSTRUCTION_SET) -o crc_random crc_random.c
