// Forecasts a room's temperature an hour ahead, on a 32-bit board. No real board has run this.
// docs/c-export.md shows how to make room.h from examples/home.csv.
#include "room.h"

const unsigned long PACE = 15UL * 60 * 1000;  // The training log had a row every 15 minutes.

room_state state;
unsigned long last_reading;
int readings_in_a_row;

// Put your own sensors here, in the order and the units of training. NAN is no reading.
void read_sensors(float *x) {
    x[0] = 24.5f;  // Indoor, °C.
    x[1] = 29.0f;  // Outdoor, °C.
    x[2] = 0.0f;   // The air conditioner, W.
}

void setup() {
    Serial.begin(115200);
    room_reset(&state);
    last_reading = millis() - PACE;
}

void loop() {
    if (millis() - last_reading < PACE) return;
    last_reading += PACE;

    float x[room_INPUTS], y[room_STEP_OUTPUTS];
    read_sensors(x);
    room_step(&state, x, y);
    if (isnan(y[0])) {
        readings_in_a_row = 0;  // The window has a gap until that reading would have left it.
    } else if (readings_in_a_row < room_WINDOW) {
        readings_in_a_row++;
    }
    if (readings_in_a_row < room_WINDOW) {
        Serial.println("No forecast yet.");
    } else {
        Serial.println(y[0]);
    }
}
