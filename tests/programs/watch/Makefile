# The kernel cannot probe Thumb code, which is the ARM compiler's default.
INSTRUCTION_SET := $(if $(filter arm armv7,$(ARCH)),-marm)

all: $(OUT)/spikes $(OUT)/cpu_time

$(OUT)/%: %.c
	$(CC) -g -O1 -Wall -Werror -pthread $(INSTRUCTION_SET) -o $@ $<
