all: $(OUT)/touches

$(OUT)/touches: touches.c Makefile
	$(CC) -O2 -g -fPIE -pie -o $@ $<
